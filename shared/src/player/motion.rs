//! The numbers of `Update.motion`, which a gateway writes and a client reads.

/// A difference counts this many steps to a block, to a block a second, and to a radian.
pub const STEPS: f64 = 256.0;
pub const TICKS_A_SECOND: f64 = 20.0;

/// A record begins with its entity's handle times this, plus its flags.
pub const RECORD_HANDLE: i32 = 16;
/// The flag for differences in x and z.
pub const POSITION: i32 = 1;
/// The flag for differences in the velocity's x and z.
pub const VELOCITY: i32 = 2;
/// The flag for differences in y and in the velocity's y.
pub const HEIGHT: i32 = 4;
/// The flag for differences in yaw and pitch.
pub const FACING: i32 = 8;
