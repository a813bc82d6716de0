package main

import (
	"time"

	"github.com/streambed/streambed"
)

// namedJSON says which stream a result is about.
type namedJSON struct {
	ID   streambed.StreamID `json:"id"`
	Name streambed.Name     `json:"name"`
}

// streamJSON is a stream as ls prints it. Lists are never null, so that a script can always iterate.
type streamJSON struct {
	namedJSON
	State       string           `json:"state"`
	Created     time.Time        `json:"created,omitzero"`
	ClosedAt    time.Time        `json:"closedAt,omitzero"`
	Base        int64            `json:"base"`
	End         int64            `json:"end"`
	Records     int64            `json:"records"`
	Latest      streambed.Cursor `json:"latest,omitzero"`
	Policy      streambed.Policy `json:"policy,omitzero"`
	Expiry      streambed.Expiry `json:"expiry,omitzero"`
	ContentType string           `json:"contentType,omitempty"`
	Run         string           `json:"run,omitempty"`
	OpenWork    int              `json:"openWork,omitempty"`
	Stages      []stageJSON      `json:"stages"`
}

// stageJSON leaves out the task's token, with which anyone could fail the task.
type stageJSON struct {
	Task    string    `json:"task"`
	Run     string    `json:"run"`
	Started int64     `json:"startedEvent"`
	Staged  time.Time `json:"staged"`
}

func streamJSONOf(info *streambed.Info) streamJSON {
	s := streamJSON{
		namedJSON: namedJSON{info.ID, info.Name}, State: stateOf(info), Created: info.Created.UTC(), ClosedAt: info.ClosedAt.UTC(),
		Base: info.Base, End: info.End, Records: info.End - info.Base, Latest: info.Latest,
		Policy: info.Policy, Expiry: info.Expiry, ContentType: info.ContentType, Run: info.Run, OpenWork: info.OpenWork, Stages: []stageJSON{},
	}
	for _, task := range info.Stages {
		s.Stages = append(s.Stages, stageJSON{task.ID, task.Run, task.Started, task.Staged.UTC()})
	}
	return s
}

// inspectionJSON is a stream as describe prints it.
type inspectionJSON struct {
	streamJSON
	Store         streambed.StoreID `json:"store"`
	Newest        time.Time         `json:"newest,omitzero"`
	Producers     []producerJSON    `json:"producers"`
	MoreProducers bool              `json:"moreProducers,omitempty"`
	Pins          []pinJSON         `json:"pins"`
	MorePins      bool              `json:"morePins,omitempty"`
	*contentsJSON
}

type producerJSON struct {
	ID      string            `json:"id"`
	Attempt int64             `json:"attempt"`
	Next    int64             `json:"next"`
	Ended   streambed.Outcome `json:"ended,omitempty"`
}

type pinJSON struct {
	Run  string             `json:"run"`
	From int64              `json:"from"`
	To   int64              `json:"to"`
	Live bool               `json:"live"`
	Home streambed.StreamID `json:"home,omitzero"`
}

type contentsJSON struct {
	Topics         []string `json:"topics"`
	MoreTopics     bool     `json:"moreTopics,omitempty"`
	StoredBytes    int64    `json:"storedBytes"`
	TruncatedBytes int64    `json:"truncatedBytes"`
}

func inspectionJSONOf(store streambed.StoreID, in *streambed.Inspection, withContents bool) inspectionJSON {
	s := inspectionJSON{
		streamJSON: streamJSONOf(&in.Info), Store: store, Newest: in.Newest.UTC(),
		Producers: []producerJSON{}, MoreProducers: in.MoreProducers, Pins: []pinJSON{}, MorePins: in.MorePins,
	}
	for _, p := range in.Producers {
		s.Producers = append(s.Producers, producerJSON{p.ID, p.Attempt, p.Next, p.Ended})
	}
	for _, pin := range in.Pins {
		s.Pins = append(s.Pins, pinJSON(pin))
	}
	if withContents {
		contents := contentsJSON(in.Contents)
		contents.Topics = append([]string{}, contents.Topics...)
		s.contentsJSON = &contents
	}
	return s
}
