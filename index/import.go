package index

import (
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// admitImport refuses an import that could not keep its offsets. It must do so at
// the stage, since a promotion cannot refuse what Temporal has accepted.
func (h *Head) admitImport(view View, run string, offsets protocol.Range) error {
	if offsets == (protocol.Range{}) || offsets == h.Imported {
		return nil
	}
	for _, task := range h.Stages {
		// Another attempt at the same task is no obstacle.
		if staged, err := h.stagedImport(view, task.ID); err != nil {
			return err
		} else if staged != offsets {
			return h.settled()
		}
	}
	switch {
	case h.End > 0:
		return fmt.Errorf("%w: cannot import offsets %d to %d, since the stream of %s already has records, up to offset %d",
			streambed.ErrInvalid, offsets.From, offsets.To, h.Name, h.End)
	case h.Watch != nil && h.Watch.Run == run:
		return fmt.Errorf("%w: cannot import into the stream of %s, since the run has begun to read it", streambed.ErrInvalid, h.Name)
	}
	return nil
}

func (h *Head) stagedImport(view View, task string) (protocol.Range, error) {
	effects, err := get[stagedEffects](view, h.ID, stageKey(h.ID, task, 0))
	if effects == nil {
		return protocol.Range{}, err
	}
	return effects.Import, nil
}

// beginImport moves an empty stream to where the import starts.
func (h *Head) beginImport(tx *Tx, offsets protocol.Range) {
	if offsets == (protocol.Range{}) || h.End > 0 {
		return
	}
	h.enterEpoch(tx)
	at := offsets.From
	h.Imported, h.Base, h.End, h.Merged, h.RunFrom, h.Newest = offsets, at, at, at, at, h.now(tx).UnixMilli()
	if h.Live != nil {
		live := *h.Live
		live.From, live.Origin = at, at
		h.Live = &live
	}
}

// awaitsImport refuses an append that would take an imported record's offset.
func (h *Head) awaitsImport(view View) error {
	awaited := h.End < h.Imported.To
	for i := 0; h.End == 0 && !awaited && i < len(h.Stages); i++ {
		staged, err := h.stagedImport(view, h.Stages[i].ID)
		if err != nil {
			return err
		}
		awaited = staged != protocol.Range{}
	}
	if awaited {
		return fmt.Errorf("%w: %s is importing its earlier records; append after that", protocol.ErrEarlierStage, h.Name)
	}
	return nil
}
