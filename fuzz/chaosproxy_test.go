package fuzz

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commandpb "go.temporal.io/api/command/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

// A chaosProxy stands on loopback between the workers and the server.
type chaosProxy struct {
	address string
	// race signals a workflow, so that the server rejects the task that is closing it.
	race func(resource string)

	mu     sync.Mutex
	random *rand.Rand
	calm   bool
	// kill is called at a random point of the task completion that ends the countdown, with its worker's identity.
	kill      func(identity string)
	countdown int
	// faults counts each kind that has happened, and draws the chances that it has had.
	faults, draws map[string]int
	// strikeAt is the draw, within the present window of each kind, at which it happens.
	strikeAt map[string]int
}

func startChaosProxy(t *testing.T, server string, seed uint64, race func(string)) *chaosProxy {
	conn, err := grpc.NewClient(server, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	forward, err := proxy.NewWorkflowServiceProxyServer(proxy.WorkflowServiceProxyOptions{Client: workflowservice.NewWorkflowServiceClient(conn)})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &chaosProxy{address: listener.Addr().String(), race: race, random: rand.New(rand.NewPCG(seed, 0)), faults: map[string]int{}, draws: map[string]int{}, strikeAt: map[string]int{}}
	front := grpc.NewServer(grpc.UnaryInterceptor(p.intercept))
	workflowservice.RegisterWorkflowServiceServer(front, forward)
	go func() { _ = front.Serve(listener) }()
	t.Cleanup(func() {
		front.Stop()
		require.NoError(t, conn.Close())
	})
	return p
}

// arm sets the next kill, or with none ends the faults.
func (p *chaosProxy) arm(kill func(identity string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill, p.countdown, p.calm = kill, 1+p.random.IntN(40), kill == nil
}

// strikes draws whether a fault happens. It does exactly once in each window of so many draws, so that no run can miss a kind.
func (p *chaosProxy) strikes(fault string, oneIn int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calm {
		return false
	}
	draw := p.draws[fault] % oneIn
	p.draws[fault]++
	if draw == 0 {
		p.strikeAt[fault] = p.random.IntN(oneIn)
	}
	if draw != p.strikeAt[fault] {
		return false
	}
	p.faults[fault]++
	return true
}

// requireEveryFault checks that the run had each kind of fault, and as many kills as it asked for.
func (p *chaosProxy) requireEveryFault(t *testing.T, kills int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, kind := range []string{"with the request lost", "with the request on its way", "with the response lost", "at some later point"} {
		require.Positive(t, p.faults["kills "+kind], "no kill %s", kind)
		kills -= p.faults["kills "+kind]
	}
	require.Zero(t, kills, "kills that the proxy did not make")
	for _, fault := range []string{
		"closing tasks raced by a signal", "requests dropped", "responses dropped",
		"requests delayed", "responses delayed", "requests delayed past a timeout", "responses delayed past a timeout",
	} {
		require.Positive(t, p.faults[fault], "no %s", fault)
	}
}

func (p *chaosProxy) upTo(d time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Duration(p.random.Int64N(int64(d)))
}

// due counts a completion, and returns the kill if it is the one.
func (p *chaosProxy) due(identity string) func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.countdown--; p.countdown == 0 {
		kill := p.kill
		return func() { kill(identity) }
	}
	return nil
}

func (p *chaosProxy) intercept(ctx context.Context, req any, _ *grpc.UnaryServerInfo, forward grpc.UnaryHandler) (any, error) {
	lost := status.Error(codes.Unavailable, "dropped by the proxy")
	var kill func()
	switch req := req.(type) {
	case *workflowservice.GetSystemInfoRequest, *workflowservice.DescribeNamespaceRequest:
		// A worker that cannot start tests nothing.
		return forward(ctx, req)
	case *workflowservice.RespondWorkflowTaskCompletedRequest:
		// A request that has reached the proxy may reach the server after its sender has died.
		ctx, kill = context.WithoutCancel(ctx), p.due(req.GetIdentity())
		closes := slices.ContainsFunc(req.GetCommands(), func(c *commandpb.Command) bool { return c.GetContinueAsNewWorkflowExecutionCommandAttributes() != nil })
		if closes && p.strikes("closing tasks raced by a signal", 2) {
			p.race(req.GetResourceId())
		}
	}
	switch {
	case kill == nil:
	case p.strikes("kills with the request lost", 4):
		kill()
		return nil, lost
	case p.strikes("kills with the request on its way", 3):
		kill()
		time.Sleep(p.upTo(3 * time.Second))
		return forward(ctx, req)
	case p.strikes("kills with the response lost", 2):
		defer kill()
		return forward(ctx, req)
	case p.strikes("kills at some later point", 1):
		time.AfterFunc(p.upTo(50*time.Millisecond), kill)
	}

	if p.strikes("requests dropped", 30) {
		return nil, lost
	}
	p.delay("requests delayed")
	resp, err := forward(ctx, req)
	if p.strikes("responses dropped", 30) {
		return nil, lost
	}
	p.delay("responses delayed")
	return resp, err
}

func (p *chaosProxy) delay(fault string) {
	if p.strikes(fault, 10) {
		time.Sleep(p.upTo(50 * time.Millisecond))
	} else if p.strikes(fault+" past a timeout", 200) {
		time.Sleep(2500 * time.Millisecond)
	}
}
