package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
)

// maxShownErasable bounds the streams that are named before the question.
const maxShownErasable = 10

func eraseCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase [NAME]",
		Short: "Delete streams, and remove their bytes from the disk now",
		Long: `Delete every stream that an id has had, or all whose ids have a prefix, and
rewrite the store's files without their records and names. It asks first. If it
is cut short, run it again. Backups are not touched.

A workflow's streams include its activities' own and its linked channels. A
prefix covers every kind of stream, in every namespace unless one is given.

It refuses, unless forced, if a workflow or activity may still be running. That
one then fails with ErrErased when it uses or waits on its stream.`,
		Example: `  streambed erase orders
  streambed erase -w chat-42
  streambed erase --prefix tenant-7/ --force --yes`,
		Args: cobra.MaximumNArgs(1),
	}
	var s selector
	var prefix string
	flags := cmd.Flags()
	flags.StringVarP(&s.workflow, "workflow-id", "w", "", "the workflow's `id`")
	flags.StringVarP(&s.activity, "activity-id", "a", "", "the standalone activity's `id`")
	flags.StringVar(&prefix, "prefix", "", "erase every stream whose id starts with this `text`")
	flags.StringVar(&s.namespace, "namespace", "", "the Temporal `namespace` (default, with -w or -a, $TEMPORAL_NAMESPACE or \"default\")")
	g := addGuard(c, cmd, "erase even the streams of what may still be running")
	var req streambed.EraseRequest
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 0 {
			s.standalone = args[0]
		}
		req, err = eraseRequest(cmd, &s, prefix, len(args))
		return err
	}
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		if err := g.allowErasure(ctx, store, req); err != nil {
			return err
		}
		var result streambed.EraseResult
		err := c.withProgress(func() string { return "Erasing" }, func() (err error) {
			result, err = store.Erase(ctx, req)
			return err
		})
		if err != nil {
			return err
		}
		c.result(erasedJSON(result), "Erased %s.", count(int64(result.Streams), "stream"))
		if !result.Scrubbed {
			c.notef("The rows are deleted, but PostgreSQL keeps their bytes in its files and its log; see Erasure in docs/postgres.md.")
		}
		return nil
	})
}

type erasedJSON struct {
	Streams  int  `json:"streams"`
	Scrubbed bool `json:"scrubbed"`
}

// eraseRequest counts a name or flag that is given empty, as from an unset variable, so that it is refused and not passed over.
func eraseRequest(cmd *cobra.Command, s *selector, prefix string, named int) (req streambed.EraseRequest, _ error) {
	for _, flag := range []string{"workflow-id", "activity-id", "prefix"} {
		if cmd.Flags().Changed(flag) {
			named++
		}
	}
	switch {
	case named != 1:
		return req, exitUsage.errorf("say what to erase, with one of NAME, -w ID, -a ID and --prefix TEXT")
	case s.standalone+s.workflow+s.activity+prefix == "":
		return req, exitUsage.errorf("the id or prefix to erase is empty")
	case prefix != "":
		req = streambed.EraseRequest{Namespace: s.namespace, Prefix: prefix}
	default:
		name := s.name()
		req = streambed.EraseRequest{Owner: name.Owner, Namespace: name.Namespace, ID: name.ID}
	}
	return req, refuseEmptyFlags(cmd)
}

// allowErasure says what a request selects, and returns nil once that is confirmed and either has no running owner or is forced.
func (g *guard) allowErasure(ctx context.Context, store protocol.Store, req streambed.EraseRequest) error {
	var streams, open int64
	for info, err := range catalog.Erasable(ctx, store, req) {
		if err != nil {
			return err
		}
		if streams++; streams <= maxShownErasable {
			g.notef("Found %s (%s).", subject(info.Name), stateOf(&info))
		}
		if info.Name.Run != "" && info.Name.Channel == "" && info.Closed == "" {
			open++
		}
	}
	action := "erase " + count(streams, "stream")
	harm := fmt.Sprintf("the owners of %s may still be running", count(open, "open stream"))
	switch {
	case streams == 0:
		g.notef("No stream matches; if you expected one, check its kind and namespace with 'streambed ls'. What was deleted earlier is still taken off the disk.")
		action = "erase what was deleted earlier"
	case open > 0 && !g.force:
		return exitRefused.errorf("will not %s:\n  %s\nPass --force to do it all the same.", action, harm)
	case open > 0:
		g.notef("Forced, although %s.", harm)
	}
	if g.yes {
		return nil
	}
	return g.confirm(ctx, action)
}
