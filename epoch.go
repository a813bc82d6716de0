package streambed

// An Epoch labels the part of a stream that was written while its store ran without a break.
//
// A store draws a new epoch at random whenever it starts, since it cannot know that it has not
// been restored from a backup. So an offset that is written a second time has another epoch,
// and a [Cursor] of the lost record is refused with [ErrRolledBack]. Epochs have no order.
//
// The zero Epoch is that of a cursor made by hand, which no store can check.
type Epoch uint64

// FirstEpoch is that of a stream's start, and of all that was stored in format 1.
const FirstEpoch Epoch = 1
