//! Checking whether two addresses overlap, by their text or through local symbolic links.

use crate::Address;

/// An address together with the real address that its symbolic links lead to.
#[derive(Clone, Debug)]
pub struct ResolvedAddress {
    /// The address as it was written.
    pub address: Address,
    real: Address,
}

impl ResolvedAddress {
    /// Follows the links of a local path, as far as its first wildcard.
    pub fn of(address: Address) -> Self {
        Self {
            real: address.resolved().unwrap_or_else(|| address.clone()),
            address,
        }
    }

    /// Like [`Address::covers`], but also through links.
    pub fn covers(&self, sink: &Self, sink_is_folder: bool) -> bool {
        let has_links = self.real != self.address || sink.real != sink.address;
        self.address.covers(&sink.address, sink_is_folder)
            || has_links && self.real.covers(&sink.real, sink_is_folder)
    }

    /// Whether this is `folder` or lies under it.
    pub fn is_within(&self, folder: &Self) -> bool {
        self.address.relative_to(&folder.address).is_some()
            || self.real.relative_to(&folder.real).is_some()
    }

    /// Whether either is within the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_within(other) || other.is_within(self)
    }
}
