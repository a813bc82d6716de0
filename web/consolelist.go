package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
)

const (
	listedAtOnce = 100
	// listSteps bounds the pages of names that one request looks through. Its client can ask for more.
	listSteps = 32
)

type listJSON struct {
	Streams []listedJSON `json:"streams"`
	// Next, if there may be more, is the next request's after.
	Next string `json:"next,omitempty"`
}

type listedJSON struct {
	ID          streambed.StreamID `json:"id"`
	Name        streambed.Name     `json:"name"`
	URL         string             `json:"url,omitempty"`
	ContentType string             `json:"contentType,omitempty"`
	Created     time.Time          `json:"created,omitzero"`
	Base        int64              `json:"base"`
	End         int64              `json:"end"`
	Latest      streambed.Cursor   `json:"latest,omitzero"`
	Closed      streambed.Outcome  `json:"closed,omitempty"`
	Damaged     bool               `json:"damaged,omitempty"`
}

func listedOf(info *streambed.Info) listedJSON {
	return listedJSON{
		ID: info.ID, Name: info.Name, URL: urlOf(info.Name), ContentType: info.ContentType, Created: info.Created.UTC(),
		Base: info.Base, End: info.End, Latest: info.Latest, Closed: info.Closed, Damaged: catalog.IsDamaged(info),
	}
}

// A search selects streams. Its zero fields select all.
type search struct {
	kind, namespace, prefix string
	// contains is in lower case.
	contains string
}

var kinds = []string{"standalone", string(streambed.OwnerWorkflow), string(streambed.OwnerWorkflowActivity), string(streambed.OwnerActivity)}

func (s *search) wantsGroupOf(name streambed.Name) bool {
	kind := cmp.Or(string(name.Owner), "standalone")
	return (s.kind == "" || s.kind == kind) && (s.namespace == "" || s.namespace == name.Namespace)
}

func (s *search) wants(info *streambed.Info) bool {
	return slices.ContainsFunc([]string{info.Name.ID, info.Name.Activity, info.Name.Run, info.Run, info.ID.String()}, func(part string) bool {
		return strings.Contains(strings.ToLower(part), s.contains)
	})
}

// list answers GET /v1/streams.
func (c *call) list(ctx context.Context) error {
	if err := c.allow(c.r, streambed.Name{}, List); err != nil {
		return err
	}
	q := c.query
	s := search{kind: q.Get("kind"), namespace: q.Get("namespace"), prefix: q.Get("prefix"), contains: strings.ToLower(q.Get("contains"))}
	if s.kind != "" && !slices.Contains(kinds, s.kind) {
		return invalid("kind is %.40q; it can be standalone, workflow, workflow-activity or activity", s.kind)
	}
	var after *streambed.Name
	if q.Get("after") != "" {
		name, err := base64.RawURLEncoding.DecodeString(q.Get("after"))
		if cmp.Or(err, json.Unmarshal(name, &after)) != nil {
			return invalid("after is not the next of an earlier list")
		}
	}
	found, next, err := s.run(ctx, c.store, after)
	if err != nil {
		return err
	}
	list := listJSON{Streams: found}
	if next != nil {
		name, _ := json.Marshal(next) // Strings cannot fail.
		list.Next = base64.RawURLEncoding.EncodeToString(name)
	}
	return c.sendJSON(ctx, list)
}

// run returns the matches after a name, and the name to go on from if there may be more.
// The store finds a prefix only within one group, which is a kind and a namespace, so this goes from group to group.
func (s *search) run(ctx context.Context, store catalog.Lister, after *streambed.Name) (found []listedJSON, next *streambed.Name, _ error) {
	found = []listedJSON{}
	for range listSteps {
		first, err := store.List(ctx, streambed.ListRequest{After: after, Limit: 1})
		if err != nil || len(first) == 0 {
			return found, nil, err
		}
		group := streambed.Name{Owner: first[0].Name.Owner, Namespace: first[0].Name.Namespace, ID: s.prefix}
		var page []streambed.Info
		if s.wantsGroupOf(group) {
			if page, err = store.List(ctx, streambed.ListRequest{Prefix: &group, After: after, Limit: listedAtOnce + 1}); err != nil {
				return nil, nil, err
			}
		}
		if len(page) == 0 {
			// No namespace sorts between these two.
			after = &streambed.Name{Owner: group.Owner, Namespace: group.Namespace + "\x00"}
		}
		for i := range page {
			if info := &page[i]; s.wants(info) {
				if len(found) == listedAtOnce {
					return found, after, nil
				}
				found = append(found, listedOf(info))
			}
			after = &page[i].Name
		}
	}
	return found, after, nil
}
