package process

import (
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
)

// CheckStore refuses to split a stream between two stores. Named is the store that the owner's History names, if any.
// One that has been declared lost passes.
func (p *Process) CheckStore(ctx context.Context, named streambed.StoreID, owner string) error {
	if named == "" || p.Store == nil {
		return nil
	}
	own, err := p.StoreID(ctx)
	if err != nil || named == own {
		return err
	}
	if lost, err := p.IsLost(ctx, named); lost || err != nil {
		return err
	}
	return fmt.Errorf("%w: the stream of %q is in store %s, and this process has store %s; "+
		"every worker and reader of a workflow needs the same store, and a directory that was removed or replaced is another store. "+
		"If store %[3]s is gone for good, run `streambed declare-lost --store %[3]s` with the --dir, --server or --postgres of this store, "+
		"or call streambed.DeclareLost(ctx, streams.Store(), %[3]q)",
		fault.ErrWrongStore, owner, named, own)
}

// IsLost reports whether another store has been declared lost.
func (p *Process) IsLost(ctx context.Context, other streambed.StoreID) (bool, error) {
	if p.IsKnownLost(other) {
		return true, nil
	}
	if other == "" || p.Store == nil || other == p.Store.ID() {
		return false, nil
	}
	lost, err := streambed.IsLost(ctx, p.Store, other)
	if lost {
		p.lost.Store(other, true)
	}
	return lost, err
}

// IsKnownLost reports whether [Process.IsLost] has said so. It does not wait for the store.
func (p *Process) IsKnownLost(other streambed.StoreID) bool {
	_, lost := p.lost.Load(other)
	return lost
}
