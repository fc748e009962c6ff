//! What a new character may be called.

use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

/// Controls, separators of lines, and whatever steers the direction of the text around it.
static FORBIDDEN: LazyLock<Regex> = LazyLock::new(|| class(r"[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]"));
static VISIBLE: LazyLock<Regex> =
    LazyLock::new(|| class(r"[^\p{Default_Ignorable_Code_Point}\p{White_Space}\p{M}\x{2800}]"));

fn class(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is built in")
}

/// Joiners and variation selectors belong to the character before them, so they pass where emoji and
/// scripts use them. An invisible character that stands alone does not.
pub fn is_legible(name: &str) -> bool {
    let shows = |character: &str| VISIBLE.is_match(character) || character.chars().all(char::is_whitespace);
    !FORBIDDEN.is_match(name) && VISIBLE.is_match(name) && name.graphemes(true).all(shows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_people_have_pass_and_invisible_ones_do_not() {
        let england = "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}";
        let real = [
            "Ada Lovelace",
            "Zoe\u{308}",
            "山田\u{3000}太郎",
            "علی\u{200c}رضا",
            "क्\u{200d}ष",
            "👩\u{200d}🚀",
            "❤\u{fe0f}",
            england,
        ];
        real.into_iter().for_each(|name| assert!(is_legible(name), "{name:?}"));
        let fake = [
            "\u{200b}",
            "a\u{200b}da",
            "ada\u{202e}",
            "\u{2066}a",
            "\u{3164}",
            "\u{2800}",
            "\u{200d}",
            "\u{301}",
            "a\u{2028}b",
            "a\u{ad}b",
            " ",
        ];
        fake.into_iter().for_each(|name| assert!(!is_legible(name), "{name:?}"));
    }
}
