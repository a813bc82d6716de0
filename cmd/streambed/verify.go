package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
)

type verifiedJSON struct {
	Store  streambed.StoreID `json:"store"`
	Damage []damageJSON      `json:"damage"`
}

type damageJSON struct {
	Stream streambed.StreamID `json:"id,omitzero"`
	Name   streambed.Name     `json:"name,omitzero"`
	From   int64              `json:"from"`
	To     int64              `json:"to"`
	Cause  string             `json:"cause"`
}

func verifyCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Read the whole store and report any damage",
		Long: `Read the whole store and report any damage. A server goes on serving meanwhile.

It checks every file against its checksums, and every stream's records, offsets
and digests. It exits with 5 if it finds damage.`,
		Example: `  streambed verify --server 127.0.0.1:7070
  streambed verify --dir /backups/monday`,
		Args: cobra.NoArgs,
	}
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		found, err := c.verify(ctx, store)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return c.reportDamage(store.ID(), found, "restore a backup, or delete a damaged stream with 'streambed rm --force --stream-id ID'")
		}
		c.result(verifiedJSON{store.ID(), []damageJSON{}}, "Store %s has no damage.", store.ID())
		return nil
	})
}

// A maintainer is a store that has files to check and copy.
type maintainer interface {
	Verify(context.Context) ([]*streambed.CorruptError, error)
	Backup(ctx context.Context, dir string) error
}

func maintainerOf(store protocol.Store) (maintainer, error) {
	if m, ok := store.(maintainer); ok {
		return m, nil
	}
	return nil, exitUsage.errorf("this command is for a directory or its server")
}

func (c *console) verify(ctx context.Context, store protocol.Store) (found []damageJSON, _ error) {
	m, err := maintainerOf(store)
	if err != nil {
		return nil, err
	}
	status := func() string { return "Verifying" }
	if d, ok := store.(*dirStore); ok {
		// Each table is read for its checksums, and again for its streams.
		total := size(2 * dirSize(d.dir))
		status = func() string { return "Verifying: read " + size(d.disk.read.Load()) + " of about " + total }
	}
	var damage []*streambed.CorruptError
	err = c.withProgress(status, func() (err error) {
		damage, err = m.Verify(ctx)
		return err
	})
	if err != nil || len(damage) == 0 {
		return nil, err
	}
	// Only the list has the name of a stream whose state is damaged. If it fails too, ids will do.
	names := map[streambed.StreamID]streambed.Name{}
	for _, d := range damage {
		names[d.Stream] = streambed.Name{}
	}
	for info, err := range catalog.List(ctx, store, streambed.ListRequest{}) {
		if _, damaged := names[info.ID]; damaged && err == nil {
			names[info.ID] = info.Name
		}
	}
	for _, d := range damage {
		found = append(found, damageJSON{d.Stream, names[d.Stream], d.From, d.To, fmt.Sprint(d.Cause)})
	}
	return found, nil
}

func (c *console) reportDamage(store streambed.StoreID, found []damageJSON, advice string) error {
	if c.json {
		c.printJSON(verifiedJSON{store, found})
		found = found[:0:0]
	}
	for _, d := range found {
		where := "The store's files"
		if d.Stream != (streambed.StreamID{}) {
			where = "Stream " + d.Stream.String()
		}
		if d.Name.ID != "" {
			where += " (" + arguments(d.Name) + ")"
		}
		if d.To > d.From {
			where += ", " + offsets(d.From, d.To)
		}
		c.linef("%s: %s", where, d.Cause)
	}
	return exitDamaged.errorf("store %s is damaged; %s", store, advice)
}
