package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

const namingHelp = `

Name a standalone stream by its name, a workflow's with -w, a standalone
activity's with -a, and the own stream of a workflow's activity with both. If an
id was used more than once the newest is meant; -r chooses by run.`

// A selector is the flags and the argument that name one stream.
type selector struct {
	standalone, workflow, activity, run, namespace, id string
}

// onStream is onStore for a command on one stream, which must exist.
func (c *console) onStream(cmd *cobra.Command, f func(context.Context, protocol.Store, streambed.Info) error) *cobra.Command {
	s := addSelector(cmd, false)
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, _ []string) error {
		info, err := s.resolve(ctx, c, store)
		if err != nil {
			return err
		}
		return f(ctx, store, info)
	})
}

// addOwnerFlags gives cmd the flags that name a workflow or an activity.
func addOwnerFlags(cmd *cobra.Command) *selector {
	s, flags := new(selector), cmd.Flags()
	flags.StringVarP(&s.workflow, "workflow-id", "w", "", "the workflow's `id`")
	flags.StringVarP(&s.activity, "activity-id", "a", "", "the activity's `id`")
	flags.StringVarP(&s.run, "run-id", "r", "", "the `id` of any run of the workflow's chain, or of the activity's run")
	flags.StringVar(&s.namespace, "namespace", "", "the Temporal `namespace` (default $TEMPORAL_NAMESPACE, or \"default\")")
	return s
}

// refuseEmptyFlags sees to it that an empty flag, as from an unset variable, does not leave something else named.
func refuseEmptyFlags(cmd *cobra.Command) error {
	for _, name := range []string{"workflow-id", "activity-id", "run-id", "namespace", "stream-id", "codec-endpoint", "codec-auth", "temporal-profile"} {
		if flags := cmd.Flags(); flags.Changed(name) && flags.Lookup(name).Value.String() == "" {
			return exitUsage.errorf("--%s is empty", name)
		}
	}
	return nil
}

// addSelector gives cmd the flags that name a stream, and checks its arguments.
func addSelector(cmd *cobra.Command, takesFiles bool) *selector {
	s := addOwnerFlags(cmd)
	cmd.Flags().StringVar(&s.id, "stream-id", "", "the stream's own `id`, as in logs, in place of a name")
	cmd.Long += namingHelp
	cmd.Args = s.checkArguments(takesFiles)
	return s
}

// checkArguments also takes a standalone stream's name from them.
func (s *selector) checkArguments(takesFiles bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd); err != nil {
			return err
		}
		if !s.byFlags() && len(args) > 0 {
			s.standalone = args[0]
		}
		if rest := s.rest(args); len(rest) > 0 && !takesFiles {
			return exitUsage.errorf("name one stream; %s is one too many", shellWord(rest[0]))
		}
		return s.validate()
	}
}

func (s *selector) byFlags() bool { return s.workflow+s.activity+s.id != "" }

// rest returns the arguments that follow the stream's name.
func (s *selector) rest(args []string) []string {
	if s.standalone != "" {
		return args[1:]
	}
	return args
}

func (s *selector) validate() error {
	switch {
	case s.id != "" && s.workflow+s.activity+s.run+s.namespace != "":
		return exitUsage.errorf("--stream-id names a stream by itself; leave out the other names")
	case s.id != "":
		return new(streambed.StreamID).UnmarshalText([]byte(s.id))
	case s.standalone != "" && s.run != "":
		return exitUsage.errorf("a standalone stream has no runs; for a workflow's, use -w %s", shellWord(s.standalone))
	case s.standalone == "" && !s.byFlags():
		return exitUsage.errorf("name a stream: a standalone one by its name, or a workflow's with -w ID")
	}
	return s.name().Validate()
}

// name returns the stream's name, with no run.
func (s *selector) name() streambed.Name {
	namespace := cmp.Or(s.namespace, defaultNamespace())
	switch {
	case s.workflow != "" && s.activity != "":
		return streambed.Name{Owner: streambed.OwnerWorkflowActivity, Namespace: namespace, ID: s.workflow, Activity: s.activity}
	case s.workflow != "":
		return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace, ID: s.workflow}
	case s.activity != "":
		return streambed.Name{Owner: streambed.OwnerActivity, Namespace: namespace, ID: s.activity}
	}
	return streambed.Name{Namespace: s.namespace, ID: s.standalone}
}

func defaultNamespace() string { return cmp.Or(os.Getenv("TEMPORAL_NAMESPACE"), "default") }

// arguments returns the words that name a stream to another command.
func arguments(name streambed.Name) string {
	var words []string
	flag := func(flag, value string) {
		if value != "" {
			words = append(words, flag, shellWord(value))
		}
	}
	if name.Owner == streambed.OwnerNone || name.Namespace != defaultNamespace() {
		flag("--namespace", name.Namespace)
	}
	switch {
	case name.Owner == streambed.OwnerActivity:
		flag("-a", name.ID)
	case name.Owner != streambed.OwnerNone:
		flag("-w", name.ID)
	case strings.HasPrefix(name.ID, "-"):
		flag("--", name.ID)
	default:
		words = append(words, shellWord(name.ID))
	}
	flag("-a", name.Activity)
	flag("-r", name.Run)
	return strings.Join(words, " ")
}
