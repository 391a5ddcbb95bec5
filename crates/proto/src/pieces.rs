//! Large messages, cut into pieces and put together again. At each end of a stream tonic keeps a buffer as
//! large as the largest message so far, and a hub has a stream for every pod.

use bytes::Bytes;
use prost::Message;

use crate::v1::{HubMessage, Piece, hub_message};

/// The most that one piece holds.
pub const PIECE_BYTES: usize = 4 << 10;
/// The most that an agent takes, whole or in pieces: 2 MiB of files, and the paths of up to 1,000 of them in
/// each view.
pub const MESSAGE_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the hub began a message of {0} bytes, and the limit is {MESSAGE_BYTES}")]
    TooLarge(usize),
    #[error("the pieces of a message do not fit together")]
    Mismatch,
    #[error("the pieces of a message do not decode")]
    Decode(#[from] prost::DecodeError),
}

/// The pieces of a message, in order.
pub fn split(message: &HubMessage) -> impl Iterator<Item = HubMessage> + use<> {
    let mut rest = Bytes::from(message.encode_to_vec());
    (0..rest.len().div_ceil(PIECE_BYTES)).map(move |_| {
        let data = rest.split_to(rest.len().min(PIECE_BYTES));
        let remaining = rest.len().try_into().unwrap_or(u32::MAX);
        HubMessage { message: Some(hub_message::Message::Piece(Piece { data, remaining })) }
    })
}

/// Takes the messages of one stream. It holds no memory between whole messages.
#[derive(Default)]
pub struct Assembler {
    received: Vec<u8>,
    remaining: usize,
}

impl Assembler {
    /// Returns the message that this one completes, which is itself unless it is a piece.
    pub fn push(&mut self, message: HubMessage) -> Result<Option<HubMessage>, Error> {
        let is_first = self.remaining == 0;
        let Some(hub_message::Message::Piece(piece)) = &message.message else {
            return if is_first { Ok(Some(message)) } else { Err(Error::Mismatch) };
        };
        let announced = piece.data.len().saturating_add(piece.remaining as usize);
        if announced > MESSAGE_BYTES {
            return Err(Error::TooLarge(announced));
        }
        if !is_first && announced != self.remaining {
            return Err(Error::Mismatch);
        }
        self.received.reserve_exact(announced);
        self.received.extend_from_slice(&piece.data);
        self.remaining = piece.remaining as usize;
        if self.remaining > 0 {
            return Ok(None);
        }
        Ok(Some(HubMessage::decode(Bytes::from(std::mem::take(&mut self.received)))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::Assignment;

    fn assignment(name_bytes: usize) -> HubMessage {
        let assignment = Assignment { set: "s".repeat(name_bytes), ..Assignment::default() };
        HubMessage { message: Some(hub_message::Message::Assignment(assignment)) }
    }

    fn piece(data: &'static [u8], remaining: usize) -> HubMessage {
        let piece = Piece { data: data.into(), remaining: remaining.try_into().unwrap() };
        HubMessage { message: Some(hub_message::Message::Piece(piece)) }
    }

    #[test]
    fn messages_of_every_length_around_a_boundary_come_back_at_their_last_piece() {
        let mut assembler = Assembler::default();
        for message in (2 * PIECE_BYTES - 16..2 * PIECE_BYTES + 16).map(assignment) {
            let mut outcomes: Vec<_> = split(&message).map(|piece| assembler.push(piece).unwrap()).collect();
            assert_eq!(outcomes.pop(), Some(Some(message)));
            assert!(!outcomes.is_empty() && outcomes.iter().all(Option::is_none));
            assert_eq!(assembler.received.capacity(), 0);
        }
        assert_eq!(assembler.push(assignment(1)), Ok(Some(assignment(1))));
    }

    #[test]
    fn message_past_the_limit_is_refused_at_its_first_piece() {
        let begin = |remaining| Assembler::default().push(piece(b"x", remaining));
        assert_eq!(begin(MESSAGE_BYTES - 1), Ok(None));
        assert_eq!(begin(MESSAGE_BYTES), Err(Error::TooLarge(MESSAGE_BYTES + 1)));
    }

    #[test]
    fn pieces_cannot_add_up_to_another_length_or_be_interrupted() {
        for next in [piece(b"x", 2), piece(b"x", 0), piece(b"xyz", 0), assignment(1)] {
            let mut assembler = Assembler::default();
            assert_eq!(assembler.push(piece(b"x", 2)), Ok(None));
            assert_eq!(assembler.push(next), Err(Error::Mismatch));
        }
    }

    #[test]
    fn pieces_that_are_no_message_are_refused() {
        assert!(matches!(Assembler::default().push(piece(b"\xff", 0)), Err(Error::Decode(_))));
    }
}
