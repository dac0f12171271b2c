//! Guest add-ons: manifests and credentials applied to a guest.
