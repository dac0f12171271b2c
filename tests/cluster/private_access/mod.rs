//! Private access: a NetBird proxy in front of a guest's API.
