package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
	_ "time/tzdata" // Not every system has the zones.

	"github.com/openai/openai-go/v3"

	"github.com/streambed/streambed/web/chat"
)

// notAllowed is the result of a call that did not run.
const notAllowed = "The user did not allow this."

type tool struct {
	description string
	// parameters are all strings.
	parameters []string
	// question, if set, is what the user must say yes to first.
	question string
	run      func(input map[string]string) string
}

var tools = map[string]tool{
	"get_time": {
		description: "Tells the time in an IANA time zone, such as Asia/Tokyo.",
		parameters:  []string{"zone"},
		run: func(input map[string]string) string {
			zone, err := time.LoadLocation(input["zone"])
			if err != nil {
				return "There is no such zone."
			}
			return time.Now().In(zone).Format("15:04 on Monday")
		},
	},
	"send_email": {
		description: "Sends an email.",
		parameters:  []string{"to", "text"},
		question:    "Send this email?",
		run: func(input map[string]string) string {
			fmt.Printf("An email to %q, which goes no further than this: %q\n", input["to"], input["text"])
			return "Printed in the terminal"
		},
	},
}

// RunTool is the activity that runs a call. The model's mistakes are results, so that it can try again.
func RunTool(_ context.Context, call chat.ToolCall) (string, error) {
	var input map[string]string
	if t, ok := tools[call.Name]; ok && json.Unmarshal(call.Input, &input) == nil {
		return t.run(input), nil
	}
	return "There is no such tool, or its arguments are not all strings.", nil
}

func toolDefinitions() (all []openai.ChatCompletionToolUnionParam) {
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		t, properties := tools[name], map[string]any{}
		for _, parameter := range t.parameters {
			properties[parameter] = map[string]string{"type": "string"}
		}
		all = append(all, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: name, Description: openai.String(t.description),
			Parameters: openai.FunctionParameters{"type": "object", "properties": properties, "required": t.parameters},
		}))
	}
	return all
}
