package fuzz

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// reader is often one that resumes.
func (x *offsetsTrial) reader(id int) protocol.RunReader {
	reader := protocol.RunReader{ID: id, Start: x.start(), Topics: x.topics()}
	switch choice := x.number(3); {
	case len(reader.Topics) != 1:
	case choice == 1:
		reader.Start = streambed.Start{Origin: streambed.FromCarried}
	case choice == 2:
		reader.Start, reader.Resumes = streambed.After(x.cursor()), true
	}
	return reader
}

// look opens a new reader, and asks for the place of the one that the last promotion opened.
func (x *offsetsTrial) look() {
	m, run, opened := x.m, fmt.Sprint(x.run), x.reader(-1)
	readers, want := []protocol.RunReader{opened}, []modelPlace{m.placeReader(&opened, m.end)}
	watching := m.reader != nil && m.live.ID == run
	if watching {
		readers, want = append(readers, *m.reader), append(want, m.place)
	}
	view, err := x.Look(x.ctx, protocol.LookRequest{Stream: m.id, Run: run, Seen: x.seen, Readers: readers})
	switch {
	case offsetsNegative(opened.Start):
		x.fails(streambed.ErrInvalid, err)
		return
	case len(m.stages) > 0:
		x.fails(protocol.ErrEarlierStage, err)
		require.False(x.t, x.status().Behind)
		return
	}
	x.ok(err)
	require.Equal(x.t, []any{m.latest(), m.base, len(want)}, []any{view.At, view.Base, len(view.Places)})
	x.sameDigest(view.At.Offset, view.Digest)
	floor := view.At.Offset
	for i, place := range view.Places {
		if place.From == want[i].overtaken {
			want[i].From = place.From
		}
		require.Equal(x.t, want[i].Place, place)
		if from, reads := place.Floor(m.id, readers[i].Start.Skip); reads {
			floor = min(floor, from)
		}
	}
	x.seen, m.held, m.mayHold = view.At, &modelShown{m.at(floor), view}, true
	if watching {
		place := view.Places[1]
		hears := m.reader.Announce || place.Err(m.id) != nil || len(m.between(place.From, m.latest(), m.reader.Topics)) > 0
		require.Equal(x.t, hears && !m.reader.Idle, x.status().Behind)
	}
}

func (x *offsetsTrial) status() protocol.RunStatus {
	status, err := x.AwaitRun(x.ctx, protocol.RunRequest{Stream: x.m.id})
	x.ok(err)
	return status
}

// replay reads what each run was last shown, however much has been truncated and reclaimed since.
func (x *offsetsTrial) replay() {
	if x.m.held != nil {
		x.reread("the look", x.m.held)
	}
	for _, id := range slices.Sorted(maps.Keys(x.m.runs)) {
		all := x.m.runs[id].shown
		for _, shown := range all[max(len(all)-3, 0):] {
			x.reread("run "+id, shown)
		}
	}
}

func (x *offsetsTrial) reread(who string, shown *modelShown) {
	to := shown.view.At
	for from := shown.from; from.Compare(to) < 0; {
		page, err := x.Read(x.ctx, streambed.ReadRequest{Stream: x.m.id, Start: streambed.After(from), Pinned: true})
		require.NoError(x.t, err, "%s was shown up to %d", who, to.Offset)
		require.NotEmpty(x.t, page.Records)
		x.compareRecords(from, nil, page)
		from = page.Next
	}
	if to.Offset > shown.from.Offset {
		digests, err := x.Digests(x.ctx, x.m.id, to.Offset)
		x.ok(err)
		require.Equal(x.t, shown.view.Digest, digests[0])
	}
}
