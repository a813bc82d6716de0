package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

const linkKeyVariable = "STREAMBED_LINK_KEY"

func linkCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "link [NAME]",
		Short: "Make a signed URL that reads one stream until it expires",
		Long: `Print a URL with which a browser can read one stream, and nothing else, until it
expires. The server that it leads to needs the same key. No store is opened.

Name a standalone stream by its name, a workflow's with -w, a standalone activity's
with -a, and the own stream of a workflow's activity with both. An id can be reused,
so give the run with -r, or open all the id's streams with --any-run.`,
		Example: `  streambed link orders --link-key-file link.key
  streambed link -w chat-42 --any-run -t tokens --expires-in 15m --base-url https://streams.example.com`,
	}
	s, flags := addOwnerFlags(cmd), cmd.Flags()
	var link web.Link
	flags.BoolVar(&link.AnyRun, "any-run", false, "open every stream that the id has had or will have")
	flags.StringArrayVarP(&link.Topics, "topic", "t", nil, "open only this `topic`; repeat it for more")
	life := flags.Duration("expires-in", time.Hour, "how long the link works")
	base := flags.String("base-url", "http://"+defaultHTTP, "the `URL` at which readers reach the server")
	keyFile := flags.String("link-key-file", "", "the `file` of keys, of which the first signs (default $"+linkKeyVariable+", the key itself)")
	c.addJSONFlag(cmd)
	cmd.Args = s.checkArguments(false)
	cmd.RunE = func(*cobra.Command, []string) error {
		link.Stream, link.Expires = s.name(), time.Now().Add(*life).Truncate(time.Second)
		link.Stream.Run = s.run
		signed, err := signLink(link, *base, *keyFile)
		if err != nil {
			return exitUsage.errorf("%w", err)
		}
		c.result(struct {
			URL     string    `json:"url"`
			Expires time.Time `json:"expires"`
		}{signed, link.Expires.UTC()}, "%s", signed)
		return nil
	}
	return cmd
}

func signLink(link web.Link, base, keyFile string) (string, error) {
	if link.Stream.Owner != streambed.OwnerNone && (link.Stream.Run == "") != link.AnyRun {
		return "", errors.New("an id can be reused, so give either -r RUN, or --any-run for all of its streams")
	}
	if parsed, err := url.Parse(base); err != nil || parsed.Host == "" || parsed.Scheme == "" || strings.ContainsAny(base, "?#") {
		return "", errors.New("--base-url is not a URL such as https://streams.example.com, with no query")
	}
	keys, err := readLinkKeys(keyFile)
	if err != nil {
		return "", err
	} else if keys == nil {
		return "", fmt.Errorf("give the server's key with --link-key-file or in $%s", linkKeyVariable)
	}
	location, err := keys.URL(link)
	return strings.TrimRight(base, "/") + location, err
}

// readLinkKeys returns nil if neither a file nor the variable is given.
func readLinkKeys(path string) (*web.LinkKeys, error) {
	keys, err := readSecrets("link key", path, linkKeyVariable)
	if err != nil || keys == nil {
		return nil, err
	}
	return web.NewLinkKeys(keys...)
}
