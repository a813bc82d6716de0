package main

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
)

var kinds = map[string]streambed.Owner{
	"standalone": streambed.OwnerNone, "workflow": streambed.OwnerWorkflow,
	"activity": streambed.OwnerActivity, "workflow-activity": streambed.OwnerWorkflowActivity,
}

type lister struct {
	*console
	kind, namespace string
	unsettled       bool
	limit           int64
}

func lsCommand(c *console) *cobra.Command {
	l, kindNames := &lister{console: c}, strings.Join(slices.Sorted(maps.Keys(kinds)), ", ")
	cmd := &cobra.Command{
		Use: "ls [PREFIX]", Aliases: []string{"list"},
		Short: "List streams",
		Long: `List the streams, or those whose id starts with PREFIX, in every namespace.

The last column is the words that name the stream to the other commands.`,
		Example: `  streambed ls --dir ./streams
  streambed ls chat- --kind workflow
  streambed ls --unsettled
  streambed ls --json | jq -r 'select(.records > 1e6) | .id'`,
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(*cobra.Command, []string) error {
			if _, known := kinds[l.kind]; l.kind != "" && !known {
				return exitUsage.errorf("--kind is one of %s", kindNames)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&l.kind, "kind", "", "only this `kind`: "+kindNames)
	cmd.Flags().StringVar(&l.namespace, "namespace", "", "only this `namespace`")
	cmd.Flags().BoolVar(&l.unsettled, "unsettled", false, "only streams that have an unsettled stage")
	cmd.Flags().Var((*countFlag)(&l.limit), "limit", "stop after `N` streams")
	return c.onStore(cmd, l.run)
}

func (l *lister) run(ctx context.Context, store protocol.Store, args []string) error {
	prefix := strings.Join(args, "")
	sources, err := l.sources(ctx, store, prefix)
	if err != nil {
		return err
	}
	var shown int64
	for _, source := range sources {
		for info, err := range source {
			if err != nil {
				return err
			}
			if !l.wants(info.Name) || !strings.HasPrefix(info.Name.ID, prefix) {
				continue
			}
			if l.limit > 0 && shown == l.limit {
				l.notef("There are more; this stopped at --limit %d.", l.limit)
				return nil
			}
			l.print(&info, shown == 0)
			// An empty write returns the error of an earlier one, as when the pipe has closed.
			if _, err := l.out.Write(nil); err != nil {
				return err
			}
			shown++
		}
	}
	if shown == 0 && !l.json {
		l.notef("No streams.")
	}
	return nil
}

func (l *lister) wants(name streambed.Name) bool {
	return (l.kind == "" || kinds[l.kind] == name.Owner) && (l.namespace == "" || l.namespace == name.Namespace)
}

// sources returns lists that between them have the streams wanted, and few others.
func (l *lister) sources(ctx context.Context, store protocol.Store, prefix string) (sources []infos, err error) {
	if l.unsettled {
		return []infos{unsettled(ctx, store)}, nil
	}
	all, err := catalog.Groups(ctx, store, false)
	for _, group := range all {
		if group.ID = prefix; l.wants(group) {
			sources = append(sources, catalog.List(ctx, store, streambed.ListRequest{Prefix: &group}))
		}
	}
	return sources, err
}

// print keeps to fixed columns, so that a long list need not be held to be measured.
func (l *lister) print(info *streambed.Info, first bool) {
	const columns = "%-10s %10s %10s  %-20s  %s"
	switch {
	case l.json:
		l.printJSON(streamJSONOf(info))
		return
	case first:
		l.linef(columns, "STATE", "RECORDS", "END", "CREATED", "STREAM")
	}
	switch {
	case info.Name.ID == "":
		l.linef(columns, stateOf(info), "-", "-", "-", "--stream-id "+info.ID.String())
	case catalog.IsDamaged(info):
		l.linef(columns, stateOf(info), "-", "-", "-", arguments(info.Name))
	default:
		l.linef(columns, stateOf(info), strconv.FormatInt(info.End-info.Base, 10), strconv.FormatInt(info.End, 10), timestamp(info.Created), arguments(info.Name))
	}
}

// stateOf returns "open", "damaged" or the outcome with which the stream closed.
func stateOf(info *streambed.Info) string {
	if catalog.IsDamaged(info) {
		return "damaged"
	}
	return cmp.Or(string(info.Closed), "open")
}
