//! The store never deletes what its manifest does not explain.
