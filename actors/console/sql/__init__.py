"""What `rainband sql` does: it reads files as tables, and hands a query's result on."""
