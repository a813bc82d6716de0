// What the blocks of every page take for granted.
package prelude

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// ctx is each of these in turn.
var (
	plainCtx    context.Context
	workflowCtx workflow.Context
)

var (
	Tokens, Status, Progress, Questions, Answers provider.Topic[string]

	streams *provider.Provider
	store   *engine.Store
	cursor  streambed.Cursor
	last    []streambed.Entry
	dir     string
	err     error

	c              client.Client
	activityFuture workflow.Future
	history        *historypb.History
	suite          testsuite.WorkflowTestSuite
	t              *testing.T
	file           *os.File

	mux         *http.ServeMux
	server      *http.Server
	certificate tls.Certificate

	Chat          func(workflow.Context) error
	Generate, Job func(context.Context) error
	ownsChat      func(r *http.Request, namespace, id string) bool
)
