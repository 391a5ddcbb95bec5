//! The size of a schema's regular expression, which bounds the work of compiling and of matching it.

use regex_syntax::ast::{Ast, ClassSet, ClassSetItem, RepetitionKind, RepetitionRange, parse::Parser};

use super::PATTERN_SIZE;

/// What a Unicode property such as `\p{L}` counts for. Any other class counts for one character.
const PROPERTY: usize = 50;
/// Bytes of a pattern that count for one character at least, however little they match.
const BYTES: usize = 4;

/// The pattern's characters, with counted repetitions written out.
pub fn size(pattern: &str) -> usize {
    if pattern.len() / BYTES > PATTERN_SIZE {
        return usize::MAX;
    }
    // The validator makes the same translation, and refuses a pattern that does not parse.
    let translated = jsonschema_regex::to_rust_regex(pattern).ok();
    let parsed = translated.and_then(|pattern| Parser::new().parse(&pattern).ok());
    parsed.map_or(pattern.len(), |ast| written_out(&ast).max(pattern.len() / BYTES))
}

fn written_out(ast: &Ast) -> usize {
    let sum = |parts: &[Ast]| parts.iter().map(written_out).fold(0, usize::saturating_add);
    match ast {
        Ast::Concat(concat) => sum(&concat.asts),
        Ast::Alternation(alternation) => sum(&alternation.asts),
        Ast::Group(group) => written_out(&group.ast),
        Ast::Repetition(repetition) => {
            use RepetitionRange::{AtLeast, Bounded, Exactly};
            let times = match repetition.op.kind {
                RepetitionKind::Range(Exactly(most) | AtLeast(most) | Bounded(_, most)) => most.max(1),
                RepetitionKind::ZeroOrOne | RepetitionKind::ZeroOrMore | RepetitionKind::OneOrMore => 1,
            };
            written_out(&repetition.ast).saturating_mul(times as usize)
        }
        Ast::ClassUnicode(_) => PROPERTY,
        Ast::ClassBracketed(class) => (PROPERTY * properties(&class.kind)).max(1),
        Ast::Empty(_) | Ast::Flags(_) | Ast::Literal(_) | Ast::Dot(_) => 1,
        Ast::Assertion(_) | Ast::ClassPerl(_) => 1,
    }
}

fn properties(class: &ClassSet) -> usize {
    fn in_item(item: &ClassSetItem) -> usize {
        match item {
            ClassSetItem::Unicode(_) => 1,
            ClassSetItem::Bracketed(class) => properties(&class.kind),
            ClassSetItem::Union(union) => union.items.iter().map(in_item).sum(),
            _ => 0,
        }
    }
    match class {
        ClassSet::Item(item) => in_item(item),
        ClassSet::BinaryOp(operation) => properties(&operation.lhs) + properties(&operation.rhs),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn repetitions_are_written_out_and_escapes_are_not_syntax() {
        let cases = [
            ("a{100}", 100),
            ("^(ab|c){2,10}$", 32),
            ("((a{100}){100}){100}", 1_000_000),
            (r"[\w(-]{63}", 63),
            (r"\p{L}{10}", 500),
            (r"[\p{L}\p{N}_]{10}", 1000),
            (r"\(a\)\{100\}", 8),
            (r"\cJ{500}", 500),
        ];
        for (pattern, size) in cases {
            assert_eq!(super::size(pattern), size, "{pattern}");
        }
    }
}
