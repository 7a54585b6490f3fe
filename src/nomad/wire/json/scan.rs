//! Finds where a string, object or array ends, many bytes at a time.
//!
//! Bit `n` of a mask stands for byte `n` of a block.

use wide::u8x16;

const LANE: usize = 16;
const BLOCK: usize = 64;

/// The position of the next quote or backslash.
#[inline(always)]
pub fn plain_text_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    while let Some(&lane) = bytes.get(at..)?.first_chunk::<LANE>() {
        let lane = u8x16::from_array(lane);
        let found =
            (lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\'))).to_bitmask();
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += LANE;
    }
    (at..bytes.len()).find(|&at| matches!(bytes[at], b'"' | b'\\'))
}

/// The position of the next quote that is not escaped.
pub fn string_end(bytes: &[u8], from: usize) -> Option<usize> {
    let mut escapes = Escapes::default();
    (from..bytes.len()).step_by(BLOCK).find_map(|at| {
        let quotes = escapes.quotes(&Block::at(bytes, at));
        (quotes != 0).then(|| at + quotes.trailing_zeros() as usize)
    })
}

/// The position of the bracket that closes the one at `from`. Nothing between them is checked, and
/// depth is only a number, so no nesting is too deep.
pub fn container_end(bytes: &[u8], from: usize) -> Option<usize> {
    let (mut escapes, mut in_string, mut depth) = (Escapes::default(), 0, 0_usize);
    for at in (from..bytes.len()).step_by(BLOCK) {
        let block = Block::at(bytes, at);
        // Each quote flips all that follows it, into the next block too.
        let carried = if in_string >> 63 == 1 { u64::MAX } else { 0 };
        let flip = |mask: u64, by| mask ^ (mask << by);
        in_string = [1, 2, 4, 8, 16, 32].into_iter().fold(escapes.quotes(&block), flip) ^ carried;

        // One bit tells `[` from `{`, and `]` from `}`.
        let block = Block(block.0.map(|lane| lane | u8x16::splat(0x20)));
        let opening = block.find(b'{');
        let mut brackets = (opening | block.find(b'}')) & !in_string;
        while brackets != 0 {
            let position = brackets.trailing_zeros() as usize;
            depth = (depth + 2 * (opening >> position & 1) as usize).checked_sub(1)?;
            if depth == 0 {
                return Some(at + position);
            }
            brackets &= brackets - 1;
        }
    }
    None
}

struct Block([u8x16; BLOCK / LANE]);

impl Block {
    #[inline(always)]
    fn at(bytes: &[u8], at: usize) -> Self {
        let rest = &bytes[at..];
        let block = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; BLOCK];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let (lanes, _) = block.as_chunks();
        Self(std::array::from_fn(|lane| u8x16::from_array(lanes[lane])))
    }

    #[inline(always)]
    fn find(&self, byte: u8) -> u64 {
        let [a, b, c, d] = &self.0;
        let mask = |lane: &u8x16| u64::from(lane.simd_eq(u8x16::splat(byte)).to_bitmask());
        mask(a) | mask(b) << LANE | mask(c) << (2 * LANE) | mask(d) << (3 * LANE)
    }
}

/// Follows backslashes from one block to the next.
#[derive(Default)]
struct Escapes {
    is_first_escaped: bool,
}

impl Escapes {
    /// The quotes that are not escaped.
    #[inline(always)]
    fn quotes(&mut self, block: &Block) -> u64 {
        let carried = u64::from(self.is_first_escaped);
        let mut escaping = block.find(b'\\') & !carried;
        // In a run of backslashes, every second one is itself escaped.
        while let doubled @ 1.. = escaping & (escaping << 1) {
            escaping ^= 1 << doubled.trailing_zeros();
        }
        self.is_first_escaped = escaping >> 63 == 1;
        block.find(b'"') & !(escaping << 1 | carried)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_are_found_wherever_escapes_and_brackets_fall_in_a_block() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..400 {
            let pieces = ["\\", "\\", "\"", "{", "]", "a", "é", "\n"];
            let text: String = (0..length).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let string = serde_json::json!(text).to_string();
            assert_eq!(string_end(format!("{string},\"").as_bytes(), 1), Some(string.len() - 1));

            let array = serde_json::json!([{ &text: [[], text] }, {}]).to_string();
            assert_eq!(container_end(format!("{array}]").as_bytes(), 0), Some(array.len() - 1));
            assert_eq!(container_end(&array.as_bytes()[..array.len() - 1], 0), None);
        }
    }
}
