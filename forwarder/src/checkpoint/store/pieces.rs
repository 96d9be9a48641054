//! Bytes held in pieces, each freed once it has been read, so that the input shrinks as the parsed data grows.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read},
};

use bytes::{Buf, Bytes};

/// A queue of non-empty pieces. A clone shares their bytes.
#[derive(Clone, Default)]
pub(crate) struct Pieces(VecDeque<Bytes>);

impl Pieces {
    pub fn push(&mut self, piece: Vec<u8>) {
        if !piece.is_empty() {
            self.0.push_back(piece.into());
        }
    }
}

impl From<Vec<u8>> for Pieces {
    fn from(piece: Vec<u8>) -> Self {
        let mut pieces = Self::default();
        pieces.push(piece);
        pieces
    }
}

impl BufRead for Pieces {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.0.front().map_or(&[], |piece| piece))
    }

    fn consume(&mut self, length: usize) {
        let Some(piece) = self.0.front_mut() else { return };
        piece.advance(length);
        if piece.is_empty() {
            self.0.pop_front();
        }
    }
}

impl Read for Pieces {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(into)?;
        self.consume(length);
        Ok(length)
    }
}
