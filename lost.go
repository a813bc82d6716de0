package streambed

import (
	"context"
	"errors"
	"fmt"
)

// storeIDBytes is the size of a store's id, before it is made text.
const storeIDBytes = 8

// lostName is that of the empty, closed stream which records that a store is lost.
// As a stream, the record is kept, served, backed up and migrated by every kind of store.
func lostName(lost StoreID) Name {
	return Name{Namespace: "streambed", ID: "lost-store/" + string(lost)}
}

// DeclareLost records in store that another store is gone for good. The workflows and activities whose streams were
// there then carry on in this one, where each stream begins with a [Gap] notice. Declaring it again does nothing.
//
// Do not declare a store that can come back: the records in it would never be seen again.
func DeclareLost(ctx context.Context, store Store, lost StoreID) error {
	if raw, err := text.DecodeString(string(lost)); err != nil || len(raw) != storeIDBytes {
		return fmt.Errorf("%w: %.40q is not a store's id; copy it from the ErrWrongStore message", ErrInvalid, lost)
	}
	// A store in another process has no id until it has answered a call.
	if _, err := IsLost(ctx, store, lost); err != nil {
		return err
	}
	if lost == store.ID() {
		return fmt.Errorf("%w: %s is this store's own id; give that of the store which is gone", ErrInvalid, lost)
	}
	record, err := store.Create(ctx, lostName(lost), CreateOptions{Close: Ended})
	if err == nil && record.Closed != Ended {
		return fmt.Errorf("%w: %s is in the way; delete it first", ErrExists, record.Name)
	}
	return err
}

// IsLost reports whether store has the record that [DeclareLost] makes of another.
func IsLost(ctx context.Context, store Store, other StoreID) (bool, error) {
	record, err := store.Lookup(ctx, lostName(other))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return record.Closed == Ended, err
}
