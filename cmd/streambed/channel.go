package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
)

func channelCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "channel",
		Short: "List, describe, notify and poll notification channels",
		Long: `Use notification channels. A channel tells workflows and HTTP callbacks that
some source has moved. These commands change the store; workers do the telling.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, build := range []func(*console) *cobra.Command{
		channelLsCommand, channelDescribeCommand, channelRunCommand, notifyCommand, pollCommand, registerCommand, unregisterCommand,
	} {
		sub := build(c)
		sub.Flags().SortFlags = false
		cmd.AddCommand(sub)
	}
	return cmd
}

// A channelFunc is a command on one channel.
type channelFunc func(ctx context.Context, hub *channel.Hub, address channel.Address) error

// onChannel is onStore for a command whose one argument is a channel's name.
func (c *console) onChannel(cmd *cobra.Command, f channelFunc) *cobra.Command {
	s := addOwnerFlags(cmd)
	cmd.Long += `

Name an independent channel by its name alone. For a linked one add its owner: a
workflow with -w, or a standalone activity with -a.`
	cmd.Args = cobra.MatchAll(oneArgument("the channel's name"), func(*cobra.Command, []string) error {
		switch {
		case s.workflow != "" && s.activity != "":
			return exitUsage.errorf("a channel has one owner; give -w or -a")
		case s.run != "" && !s.byFlags():
			return exitUsage.errorf("an independent channel has no runs; name its owner with -w or -a")
		}
		return refuseEmptyFlags(cmd)
	})
	return c.onStore(cmd, func(ctx context.Context, store protocol.Store, args []string) error {
		address := channel.Address{Namespace: cmp.Or(s.namespace, defaultNamespace()), Name: args[0]}
		if s.byFlags() {
			owner, err := s.resolve(ctx, c, store)
			run := cmp.Or(owner.Run, s.run, owner.Name.Run)
			switch {
			case err != nil:
				return err
			case owner.Name.Run == "" || owner.Closed != "" || cmp.Or(s.run, run) != run:
				return exitNotFound.errorf("the owner of channel %s is not running: %s", shellWord(args[0]), owner.Name)
			}
			address = channel.On(&owner, run, args[0])
		}
		if err := address.Validate(); err != nil {
			return &exitError{err, exitUsage}
		}
		err := f(ctx, channel.NewHub(store, nil), address)
		if errors.Is(err, streambed.ErrNotFound) {
			return exitNotFound.errorf("there is no %s; 'streambed channel ls' lists the channels", address.Log())
		}
		return err
	})
}
