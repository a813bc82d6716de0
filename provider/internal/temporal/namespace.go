package temporal

import (
	"context"
	"regexp"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
)

const (
	// namespaceLife is how long a namespace's description is kept, and namespaceIDLife how long its id alone is.
	namespaceLife   = time.Minute
	namespaceIDLife = time.Hour
)

// A Namespace is what the server says of one.
type Namespace struct {
	// ID differs between clusters that use the same name, and after the namespace is deleted and made again.
	// The clusters that replicate a namespace share it. It is empty if the server would not say.
	ID        string
	Retention time.Duration
	// Replicated says that several clusters have the namespace. Only the active one is sure to have all its workflows.
	Replicated    bool
	activeCluster string
	// FailoverVersion changes when another of them becomes the active one.
	FailoverVersion int64
	// Archives says that the namespace archives Histories, and HasArchive that it does or once did.
	Archives, HasArchive bool
}

type describedNamespace struct {
	Namespace
	asked time.Time
}

// DescribeNamespace may give an answer of a minute ago. It never fails, since tasks
// wait on it: with no answer, streams are just not deleted.
func (s Server) DescribeNamespace(ctx context.Context) Namespace {
	if info, ok := s.clients.namespaces.Get(s.Endpoint); ok && time.Since(info.asked) < namespaceLife {
		return info.Namespace
	}
	return s.DescribeNamespaceNow(ctx)
}

// NamespaceID may give an answer of an hour ago, so that an idle provider seldom calls.
func (s Server) NamespaceID(ctx context.Context) string {
	if info, ok := s.clients.namespaces.Get(s.Endpoint); ok && info.ID != "" && time.Since(info.asked) < namespaceIDLife {
		return info.ID
	}
	return s.DescribeNamespace(ctx).ID
}

// DescribeNamespaceNow is [Server.DescribeNamespace] with no cache.
func (s Server) DescribeNamespaceNow(ctx context.Context) Namespace {
	bounded, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	resp, err := call(bounded, s, callTimeout, s.service.DescribeNamespace, &workflowservice.DescribeNamespaceRequest{Namespace: s.Namespace})
	config, replication := resp.GetConfig(), resp.GetReplicationConfig()
	info := Namespace{
		ID: resp.GetNamespaceInfo().GetId(), Retention: config.GetWorkflowExecutionRetentionTtl().AsDuration(),
		Replicated: len(replication.GetClusters()) > 1, activeCluster: replication.GetActiveClusterName(), FailoverVersion: resp.GetFailoverVersion(),
		Archives: config.GetHistoryArchivalState() == enumspb.ARCHIVAL_STATE_ENABLED, HasArchive: config.GetHistoryArchivalUri() != "",
	}
	if ctx.Err() != nil {
		return info
	}
	if err != nil {
		s.clients.Logger().Warn("streambed: cannot describe the namespace, so its streams are not being deleted", "Namespace", s.Namespace, "Error", err)
	}
	s.clients.namespaces.Add(s.Endpoint, describedNamespace{info, time.Now()})
	return info
}

// ActiveNamespaceID returns the namespace's id as of now, or nothing if this cluster may be a standby for it.
func (s Server) ActiveNamespaceID(ctx context.Context) string {
	namespace := s.DescribeNamespaceNow(ctx)
	standby, err := s.IsStandby(ctx, namespace)
	if err != nil {
		s.clients.Logger().Warn("streambed: cannot tell if this cluster is the active one, so the stream of a missing workflow stays open", "Namespace", s.Namespace, "Error", err)
	}
	if err != nil || standby {
		return ""
	}
	return namespace.ID
}

// IsStandby reports whether the server only follows the cluster where a namespace is active. Its Histories lag.
func (s Server) IsStandby(ctx context.Context, namespace Namespace) (bool, error) {
	if !namespace.Replicated {
		return false, nil
	}
	cluster, err := call(ctx, s, callTimeout, s.service.GetClusterInfo, &workflowservice.GetClusterInfoRequest{})
	return err == nil && cluster.GetClusterName() != namespace.activeCluster, err
}

// notInFiles matches how the server's archiver for files reports a missing History. That is an internal error, whose
// text the server replaces with its hash by default. If either changes, streams are kept and the review's failure is logged.
var notInFiles = regexp.MustCompile(`requested workflow history does not exist|\(50ee765f\)`)

// IsArchived reports whether the namespace's archive gives the History of a run that is otherwise gone.
func (s Server) IsArchived(ctx context.Context, run Run) (bool, error) {
	_, err := call(ctx, s, callTimeout, s.service.GetWorkflowExecutionHistory,
		&workflowservice.GetWorkflowExecutionHistoryRequest{Namespace: s.Namespace, Execution: run.execution(), MaximumPageSize: 1})
	if IsNotFound(err) || (err != nil && notInFiles.MatchString(err.Error())) {
		return false, nil
	}
	return err == nil, err
}
