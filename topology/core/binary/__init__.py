"""Values as bytes: buffers, packed columns and packed rows. These modules are compiled."""
