package main

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// commandGroups is the command tree. Each command has a file of its own.
var commandGroups = []struct {
	title    string
	commands []func(*console) *cobra.Command
}{
	{"Streams:", []func(*console) *cobra.Command{lsCommand, describeCommand, tailCommand, appendCommand, truncateCommand, rmCommand, eraseCommand, exportCommand, linkCommand}},
	{"Channels:", []func(*console) *cobra.Command{channelCommand}},
	{"Stores:", []func(*console) *cobra.Command{serveCommand, initCommand, verifyCommand, backupCommand, restoreCommand, affectedCommand, migrateCommand, declareLostCommand}},
}

func rootCommand(c *console) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "streambed",
		Short: "Serve, inspect and maintain a store of streams",
		Long: `Serve, inspect and maintain a store of streams.

Name the store with --dir, for a directory that no process has open, with --server
or with --postgres. STREAMBED_DIR, STREAMBED_SERVER or STREAMBED_POSTGRES sets a default.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 no such stream or store, 4 refused
for want of --yes or --force, 5 damage found, 6 store unavailable, 7 not
allowed, 130 interrupted.`,
		Example: `  streambed serve --dir ./streams --grpc 127.0.0.1:7070
  export STREAMBED_SERVER=127.0.0.1:7070
  echo '{"item":"tea"}' | streambed append orders
  streambed ls
  streambed tail -f --workflow-id chat-42`,
		SilenceErrors: true, SilenceUsage: true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetOut(c.out)
	for _, group := range commandGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, build := range group.commands {
			cmd := build(c)
			cmd.GroupID, cmd.Flags().SortFlags = group.title, false
			root.AddCommand(cmd)
		}
	}
	return root
}

func run(ctx context.Context, args []string) exitCode {
	c := newConsole()
	root := rootCommand(c)
	root.SetArgs(args)
	// Whatever fails before this hook has passed is a mistake in the command line.
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	err = cmp.Or(err, c.out.Flush())
	if err == nil || (errors.Is(err, syscall.EPIPE) && c.out.Flush() != nil) {
		return exitDone
	}
	code := codeOf(err)
	if !parsed {
		code = exitUsage
	} else if ctx.Err() != nil && code == exitFailed {
		code = exitInterrupted
	}
	c.fail(err)
	switch code {
	case exitUsage:
		c.notef("See '%s --help'.", cmd.CommandPath())
	case exitDenied:
		c.notef("Give a token that may do this in $%s, or with --token-file.", tokenVariable)
	}
	return code
}
