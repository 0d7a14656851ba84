//! Provides the two hashes that sign a request. object_store's own need a C compiler for each target.

use hmac::{Hmac, KeyInit, Mac};
use object_store::{
    Error, Result,
    client::{
        CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm,
    },
};
use sha2::{Digest, Sha256};

#[derive(Debug)]
pub struct RustCrypto;

struct Hasher<State> {
    state: State,
    result: [u8; 32],
}

impl CryptoProvider for RustCrypto {
    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        let DigestAlgorithm::Sha256 = algorithm else { return Err(unsupported(algorithm)) };
        Ok(Box::new(Hasher { state: Sha256::new(), result: [0; 32] }))
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        let DigestAlgorithm::Sha256 = algorithm else { return Err(unsupported(algorithm)) };
        let state = Hmac::<Sha256>::new_from_slice(secret).expect("a key may have any length");
        Ok(Box::new(Hasher { state, result: [0; 32] }))
    }

    fn sign(&self, algorithm: SigningAlgorithm, _pem: &[u8]) -> Result<Box<dyn Signer>> {
        Err(unsupported(algorithm))
    }
}

impl DigestContext for Hasher<Sha256> {
    fn update(&mut self, data: &[u8]) {
        Digest::update(&mut self.state, data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.result = self.state.clone().finalize().into();
        Ok(&self.result)
    }
}

impl HmacContext for Hasher<Hmac<Sha256>> {
    fn update(&mut self, data: &[u8]) {
        Mac::update(&mut self.state, data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.result = self.state.clone().finalize().into_bytes().into();
        Ok(&self.result)
    }
}

fn unsupported(algorithm: impl std::fmt::Debug) -> Error {
    Error::NotSupported { source: format!("S3 has no use for {algorithm:?}").into() }
}
