import java.util.Locale;
import java.util.function.Consumer;

/** Python's line.lower().split(), without a regular expression or a list. */
final class Words {
    static void each(String line, Consumer<String> action) {
        String text = line.toLowerCase(Locale.ROOT);
        int start = 0;
        for (int at = 0; at <= text.length(); at++) {
            if (at == text.length() || isSpace(text.charAt(at))) {
                if (at > start) {
                    action.accept(text.substring(start, at));
                }
                start = at + 1;
            }
        }
    }

    private static boolean isSpace(char c) {
        if (c > ' ' && c < 0x85) {
            return false;
        }
        return Character.isWhitespace(c) || Character.isSpaceChar(c) || c == 0x85;
    }
}
