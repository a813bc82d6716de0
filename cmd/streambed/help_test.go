package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	variables := strings.NewReplacer("\\\n", "", `"$CURSOR"`, streambed.Cursor{Offset: 1}.String())
	for commands := rootCommand(newConsole()).Commands(); len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		if commands = append(commands, cmd.Commands()...); cmd.HasSubCommands() {
			continue
		}
		require.NotNil(t, cmd.Flags().Lookup("json"), cmd.Name())
		examples := regexp.MustCompile(`streambed (`+strings.TrimPrefix(cmd.CommandPath(), "streambed ")+` [^|>\n]*)`).FindAllStringSubmatch(variables.Replace(cmd.Example), -1)
		require.NotEmpty(t, examples, cmd.Name())
		for _, example := range examples {
			// Flags keep what they were given, so each example gets new ones.
			fresh, args, err := rootCommand(newConsole()).Find(strings.Fields(example[1]))
			require.NoError(t, err, example[0])
			require.NoError(t, fresh.ParseFlags(args), example[0])
			require.NoError(t, fresh.ValidateArgs(fresh.Flags().Args()), example[0])
			require.NoError(t, fresh.ValidateFlagGroups(), example[0])
		}
	}
}
