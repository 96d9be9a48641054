//! A message as each chat service wants it: in its envelope, within its limit, and with every value kept as text.

use serde_json::{Value, json};

/// Shows nothing, and keeps the characters beside it from forming a mention or a macro.
const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// Looks like a backtick. No service has a way to escape one inside a code block.
const HARMLESS_BACKTICK: char = 'ˋ';
/// No service takes a longer piece of a message that has to be cut.
const LONGEST_PIECE: usize = 4000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Service {
    Slack,
    Teams,
    Discord,
    GoogleChat,
}

/// A part of a message.
#[derive(Clone)]
pub(crate) enum Piece {
    /// From the configuration, so it may hold markup and mentions.
    Written(String),
    Value(String),
    /// Shown as a block of code.
    Log(String),
}

impl Service {
    /// The request's body. If the message is too long, its longest pieces are cut.
    pub fn body(self, pieces: &[Piece]) -> Value {
        let whole = self.envelope(pieces);
        if self.takes(&whole) {
            return whole;
        }
        let cut_to = |length| self.envelope(&pieces.iter().map(|piece| piece.cut_to(length)).collect::<Vec<_>>());
        let lengths: Vec<_> = (1..=LONGEST_PIECE).collect();
        cut_to(lengths.partition_point(|&length| self.takes(&cut_to(length))))
    }

    fn envelope(self, pieces: &[Piece]) -> Value {
        match self {
            Self::Slack | Self::GoogleChat => json!({"text": self.markup(pieces).trim()}),
            Self::Discord => {
                json!({"content": self.markup(pieces).trim(), "allowed_mentions": written_mentions(pieces)})
            }
            Self::Teams => adaptive_card(pieces),
        }
    }

    /// Slack splits a longer text into several messages, and the others refuse it.
    fn takes(self, body: &Value) -> bool {
        let length = |key: &str| body[key].as_str().unwrap_or_default().encode_utf16().count();
        match self {
            Self::Slack | Self::GoogleChat => length("text") <= 4000,
            Self::Discord => length("content") <= 2000,
            // Teams allows about 28 kB, and counts two bytes for a character.
            Self::Teams => body.to_string().encode_utf16().count() <= 12_000,
        }
    }

    /// The message in the service's own markup.
    pub fn markup(self, pieces: &[Piece]) -> String {
        let mut markup = String::new();
        let mut is_in_code = false;
        for piece in pieces {
            match piece {
                Piece::Written(text) => {
                    is_in_code ^= text.matches('`').count() % 2 == 1;
                    markup.push_str(text);
                }
                Piece::Log(log) if !is_in_code && !log.is_empty() => {
                    let line_break = if markup.is_empty() || markup.ends_with('\n') { "" } else { "\n" };
                    markup.extend([line_break, "```\n", &self.escaped(log, true), "\n```"]);
                }
                Piece::Value(text) | Piece::Log(text) => markup.push_str(&self.escaped(text, is_in_code)),
            }
        }
        markup
    }

    /// Keeps a value from mentioning people, making a link, or ending the code block that it is in.
    fn escaped(self, value: &str, is_in_code: bool) -> String {
        let mut escaped = String::new();
        let mut before = '\n';
        for character in value.chars() {
            let is_discord_markup = r"\*_~|[]<>".contains(character) || (before == '\n' && "#-".contains(character));
            match (self, character) {
                (_, '`') => escaped.push(HARMLESS_BACKTICK),
                // In a word, as in an image's digest or an email address, `@` mentions nobody.
                (_, '@') if !before.is_alphanumeric() => escaped.extend(['@', ZERO_WIDTH_SPACE]),
                (Self::Slack, '&') => escaped.push_str("&amp;"),
                (Self::Slack, '<') => escaped.push_str("&lt;"),
                (Self::Slack, '>') => escaped.push_str("&gt;"),
                // Google Chat has no escapes.
                (Self::GoogleChat, '<') => escaped.push('‹'),
                (Self::GoogleChat, '>') => escaped.push('›'),
                (Self::Discord, _) if is_discord_markup && !is_in_code => escaped.extend(['\\', character]),
                _ => escaped.push(character),
            }
            before = character;
        }
        escaped
    }
}

impl Piece {
    /// Keeps this many characters: the end of a log, and the start of any other text.
    fn cut_to(&self, length: usize) -> Self {
        let start = |text: &str| match text.char_indices().nth(length) {
            Some((cut, _)) => format!("{}…", &text[..cut]),
            None => text.into(),
        };
        match self {
            Self::Written(text) => Self::Written(start(text)),
            Self::Value(text) => Self::Value(start(text)),
            Self::Log(log) => match log.char_indices().nth_back(length) {
                Some((at, last_dropped)) => Self::Log(format!("…{}", &log[at + last_dropped.len_utf8()..])),
                None => self.clone(),
            },
        }
    }
}

/// Discord's `allowed_mentions`: only the people and roles that the configuration itself mentions.
fn written_mentions(pieces: &[Piece]) -> Value {
    let written = || pieces.iter().filter_map(|piece| if let Piece::Written(text) = piece { Some(text) } else { None });
    let ids_after = |opening: &'static str| {
        let ids =
            written().flat_map(|text| text.split(opening).skip(1)).filter_map(|rest| Some(rest.split_once('>')?.0));
        ids.filter(|id| id.parse::<u64>().is_ok()).collect::<std::collections::BTreeSet<_>>()
    };
    let mentions_everyone = written().any(|text| text.contains("@everyone") || text.contains("@here"));
    json!({"parse": Vec::from_iter(mentions_everyone.then_some("everyone")), "users": ids_after("<@"), "roles": ids_after("<@&")})
}

/// A card with a block for each line. Its text runs know no Markdown, and a mention needs an entity, which it lacks.
fn adaptive_card(pieces: &[Piece]) -> Value {
    let mut lines = vec![Vec::new()];
    for piece in pieces {
        let (Piece::Written(text) | Piece::Value(text) | Piece::Log(text)) = piece;
        for (number, line) in text.split('\n').enumerate() {
            let is_log = matches!(piece, Piece::Log(_));
            if number > 0 || is_log {
                lines.push(Vec::new());
            }
            // A card reads `{{DATE(…)}}` as a macro.
            let mut run = json!({"type": "TextRun", "text": line.replace("{{", &format!("{{{ZERO_WIDTH_SPACE}{{"))});
            if is_log {
                run["fontType"] = "Monospace".into();
            }
            if let Some(runs) = lines.last_mut().filter(|_| !line.is_empty()) {
                runs.push(run);
            }
        }
    }
    let block = |runs| json!({"type": "RichTextBlock", "spacing": "None", "inlines": runs});
    let blocks: Vec<_> = lines.into_iter().filter(|runs| !runs.is_empty()).map(block).collect();
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "msteams": {"width": "Full"}, "body": blocks});
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}
