package channel_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
)

// Nothing is posted here: these are text alone.
func TestAllowed(t *testing.T) {
	allowed := channel.Allowed{"https://hooks.example/app/", "http://127.0.0.1:8080"}
	for url, want := range map[string]error{
		"https://hooks.example/app":            nil,
		"https://HOOKS.example:443/app/a?b=c":  nil,
		"http://127.0.0.1:8080":                nil,
		"http://127.0.0.1:8080/any":            nil,
		"https://hooks.example/application":    channel.ErrNotAllowed,
		"https://hooks.example/app%2Fa":        channel.ErrNotAllowed,
		"https://hooks.example":                channel.ErrNotAllowed,
		"http://hooks.example/app":             channel.ErrNotAllowed,
		"https://hooks.example.example/app":    channel.ErrNotAllowed,
		"http://127.0.0.1:80801?key=hush":      channel.ErrNotAllowed,
		"https://hooks.example/app/../admin":   streambed.ErrInvalid,
		"https://hooks.example/app/%2e%2e/a":   streambed.ErrInvalid,
		"https://user:hush@hooks.example/app":  streambed.ErrInvalid,
		"hooks.example/app":                    streambed.ErrInvalid,
		"https://hooks.example/app\n?key=hush": streambed.ErrInvalid,
	} {
		err := allowed.Check(url)
		if require.ErrorIs(t, err, want, url); err != nil {
			require.NotContains(t, err.Error(), "hush")
		}
	}
	require.ErrorIs(t, channel.Allowed(nil).Check("http://127.0.0.1:8080"), channel.ErrNotAllowed)
	for _, bad := range []string{"", "hooks.example", "https://*.example", "https://hooks.example/?a"} {
		require.ErrorIs(t, channel.Allowed{bad}.Validate(), streambed.ErrInvalid, bad)
	}
}
