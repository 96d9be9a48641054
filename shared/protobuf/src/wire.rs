//! Cuts a protobuf message into its fields, without looking inside them.

use crate::Error;

const CUT_SHORT: Error = Error::Malformed("a field is cut short");

/// A field's value. Kubernetes' stable kinds use no other wire type.
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn number(self) -> Result<i64, Error> {
        match self {
            Self::Number(number) => Ok(number.cast_signed()),
            Self::Bytes(_) => Err(Error::Malformed("a number is expected")),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8], Error> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(Error::Malformed("bytes are expected")),
        }
    }
}

/// A message's fields. The API server writes them in order of their numbers, and any other order is refused.
pub(crate) struct Fields<'a> {
    /// The next field's number and value.
    next: Option<(u64, Value<'a>)>,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn of(message: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Self { next: None, rest: message };
        fields.advance()?;
        Ok(fields)
    }

    /// Takes the next field if it has this number.
    #[inline]
    pub fn take(&mut self, number: u64) -> Result<Option<Value<'a>>, Error> {
        match self.next {
            Some((found, value)) if found == number => self.advance().map(|()| Some(value)),
            _ => Ok(None),
        }
    }

    /// Skips the next field if its number is below `limit`, and gives that number.
    pub fn skip_below(&mut self, limit: u64) -> Result<Option<u64>, Error> {
        match self.next {
            Some((found, _)) if found < limit => self.advance().map(|()| Some(found)),
            _ => Ok(None),
        }
    }

    /// Takes the next field that has this number, and skips all before it.
    pub fn find(&mut self, number: u64) -> Result<Option<Value<'a>>, Error> {
        while self.skip_below(number)?.is_some() {}
        self.take(number)
    }

    /// Like [`Fields::find`], for a text or a message. A missing one is empty.
    pub fn bytes(&mut self, number: u64) -> Result<&'a [u8], Error> {
        self.find(number)?.map_or(Ok(&[]), Value::bytes)
    }

    /// Like [`Fields::find`], for a number. A missing one is zero.
    pub fn number(&mut self, number: u64) -> Result<i64, Error> {
        self.find(number)?.map_or(Ok(0), Value::number)
    }

    #[inline]
    fn advance(&mut self) -> Result<(), Error> {
        let previous = self.next.take().map_or(1, |(number, _)| number);
        if self.rest.is_empty() {
            return Ok(());
        }
        let tag = self.varint()?;
        let value = match tag & 0b111 {
            0 => Value::Number(self.varint()?),
            2 => {
                let length = usize::try_from(self.varint()?).map_err(|_| CUT_SHORT)?;
                Value::Bytes(self.rest.split_off(..length).ok_or(CUT_SHORT)?)
            }
            _ => return Err(Error::Malformed("a field has an unknown wire type")),
        };
        let number = tag >> 3;
        if number < previous {
            return Err(Error::Malformed("its fields are out of order"));
        }
        self.next = Some((number, value));
        Ok(())
    }

    /// A number of seven bits a byte, lowest first. A byte's top bit says that more follow.
    #[inline]
    fn varint(&mut self) -> Result<u64, Error> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.rest.split_off_first().ok_or(CUT_SHORT)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::Malformed("a number is too long"))
    }
}
