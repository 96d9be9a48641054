use sha2::{Digest, Sha256};

/// Hashes a sequence of strings to 32 hex digits. Ids and checkpoints depend on the result, so it must never change.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..16])
}

#[cfg(test)]
mod tests {
    use super::digest;

    #[test]
    fn the_digest_is_sha256_of_length_prefixed_parts() {
        // printf '\0\0\0\0\0\0\0\2ab\0\0\0\0\0\0\0\1c' | sha256sum
        assert_eq!(digest(["ab", "c"]), "601d5476e2ccfe2c87a2bba7a3226597");
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }
}
