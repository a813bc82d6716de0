package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

// A tailCodec decodes one stream's records through a codec server, if there is one.
type tailCodec struct {
	temporal temporalFlags
	remote   remoteCodec
	off      bool
	// namespace is the one that the codec server is told for a stream that has none.
	namespace string

	owner streambed.Owner
	// decode is nil if there is no codec.
	decode web.Decoder
}

func (c *tailCodec) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	c.remote.register(flags)
	flags.StringVar(&c.temporal.profile, "temporal-profile", "", "the `profile` in temporal.toml that has the codec's settings")
	flags.BoolVar(&c.off, "no-codec", false, "print values as they are stored, whatever the environment or the profile says")
	for _, name := range []string{"codec-endpoint", "codec-auth", "temporal-profile"} {
		cmd.MarkFlagsMutuallyExclusive("no-codec", name)
	}
}

// complete reads Temporal's configuration, as Temporal's own command line does.
func (c *tailCodec) complete() error {
	if c.off {
		return nil
	}
	profile, err := c.temporal.loadProfile()
	if err != nil {
		return fmt.Errorf("%w; to do without a codec, pass --no-codec", err)
	}
	c.namespace = cmp.Or(profile.Namespace, defaultNamespace())
	return c.remote.complete(profile.Codec)
}

// open readies the codec for a stream. Its calls end with ctx.
func (c *tailCodec) open(ctx context.Context, name streambed.Name) {
	c.owner = name.Owner
	if dc := c.remote.converter(ctx, cmp.Or(name.Namespace, c.namespace)); dc != nil {
		c.decode, _ = provider.CodecFor(ctx, dc, name)
	}
}

// decoded returns the records as they were before the codec, up to the first that fails.
func (c *tailCodec) decoded(records []streambed.Record) ([]streambed.Record, error) {
	if c.decode == nil {
		return records, nil
	}
	var entries []streambed.Entry
	var indexes []int
	for i := range records {
		if recordjson.MayBeEncoded(c.owner, &records[i]) {
			entries, indexes = append(entries, records[i].Entry), append(indexes, i)
		}
	}
	done, err := c.decode(entries)
	// The store may share its records with other readers.
	records = slices.Clone(records)
	for i, entry := range entries[:done] {
		r := &records[indexes[i]]
		r.Metadata, r.Body = entry.Metadata, entry.Body
	}
	if err != nil {
		failed := indexes[done]
		return records[:failed], fmt.Errorf("the codec server cannot decode the record at offset %d (--no-codec prints it as it is stored): %w", records[failed].Offset, err)
	}
	return records, nil
}

// hint says how to see a value that is still encoded.
func (c *tailCodec) hint() string {
	if c.decode != nil {
		return "the codec server left it encoded, so check that it is the one for this namespace"
	}
	return "to decode it, give the URL of your codec server with --codec-endpoint"
}
