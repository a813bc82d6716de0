package web

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
)

// surveyTime bounds the search for a stream's topics, which takes time in proportion to its size.
const surveyTime = 2 * time.Second

type detailsJSON struct {
	Newest        time.Time        `json:"newest,omitzero"`
	ClosedAt      time.Time        `json:"closedAt,omitzero"`
	Run           string           `json:"run,omitempty"`
	Policy        streambed.Policy `json:"policy"`
	Expiry        streambed.Expiry `json:"expiry"`
	OpenWork      int              `json:"openWork"`
	Producers     []producerJSON   `json:"producers,omitempty"`
	MoreProducers bool             `json:"moreProducers,omitempty"`
	Pins          []pinJSON        `json:"pins,omitempty"`
	MorePins      bool             `json:"morePins,omitempty"`
	Stages        []stageJSON      `json:"stages,omitempty"`
}

type producerJSON struct {
	Producer string            `json:"producer"`
	Workflow string            `json:"workflow,omitempty"`
	Attempt  int64             `json:"attempt"`
	Outcome  streambed.Outcome `json:"outcome,omitempty"`
}

type pinJSON struct {
	Run  string             `json:"run"`
	From int64              `json:"from"`
	To   int64              `json:"to"`
	Live bool               `json:"live"`
	Home streambed.StreamID `json:"home,omitzero"`
}

// stageJSON leaves out the task's token, with which anyone could fail the task.
type stageJSON struct {
	Run      string    `json:"run"`
	Workflow string    `json:"workflow,omitempty"`
	Started  int64     `json:"started"`
	Staged   time.Time `json:"staged"`
}

type topicsJSON struct {
	Topics []string `json:"topics,omitempty"`
	// Partial says that the stream may have other topics.
	Partial bool `json:"partial,omitempty"`
}

// summarize answers with the stream as a list shows it.
func (c *call) summarize(ctx context.Context) error {
	info, err := c.chosenStream(ctx)
	if err != nil {
		return err
	}
	return c.sendJSON(ctx, listedOf(&info))
}

// inspect needs [List] too, since pins and stages tell of other workflows.
func (c *call) inspect(ctx context.Context) error {
	if err := c.allow(c.r, streambed.Name{}, List); err != nil {
		return err
	}
	info, err := c.chosenStream(ctx)
	if err != nil {
		return err
	}
	in, err := patiently(ctx, c.Handler, func(ctx context.Context) (streambed.Inspection, error) {
		return c.store.Inspect(ctx, streambed.InspectRequest{Stream: info.ID})
	})
	if err != nil {
		return err
	}
	details := detailsJSON{
		Newest: in.Newest.UTC(), ClosedAt: in.Info.ClosedAt.UTC(), Run: in.Info.Run, Policy: in.Info.Policy, Expiry: in.Info.Expiry,
		OpenWork: in.Info.OpenWork, MoreProducers: in.MoreProducers, MorePins: in.MorePins,
	}
	for _, p := range in.Producers {
		_, workflow := subagent.Split(p.ID)
		details.Producers = append(details.Producers, producerJSON{p.ID, workflow, p.Attempt, p.Ended})
	}
	for _, pin := range in.Pins {
		details.Pins = append(details.Pins, pinJSON(pin))
	}
	for _, task := range in.Info.Stages {
		details.Stages = append(details.Stages, stageJSON{task.Run, task.Workflow, task.Started, task.Staged.UTC()})
	}
	return c.sendJSON(ctx, details)
}

// listTopics gives up on a stream that is too large. The page then has the topics of the records that it reads.
func (c *call) listTopics(ctx context.Context) error {
	info, err := c.chosenStream(ctx)
	if err != nil {
		return err
	}
	survey, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	in, err := c.store.Inspect(survey, streambed.InspectRequest{Stream: info.ID, Contents: true})
	if err != nil && survey.Err() == nil {
		return err
	}
	return c.sendJSON(ctx, topicsJSON{in.Contents.Topics, err != nil || in.Contents.MoreTopics})
}
