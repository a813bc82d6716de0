package main

import (
	"fmt"
	"net/netip"
	"os"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/testing/freeport"
	"go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/temporal"
)

const clusterName, namespace = "active", "default"

// serveDatabase starts a server that keeps its state in a SQLite file, which package temporaltest cannot.
func serveDatabase(file string, address netip.AddrPort, settings dynamicconfig.Client) error {
	database := &config.SQL{PluginName: "sqlite", DatabaseName: file, ConnectAttributes: map[string]string{"mode": "rwc", "synchronous": "off"}}
	if _, err := os.Stat(file); err != nil {
		if err := createDatabase(database); err != nil {
			return err
		}
	}
	c := &config.Config{
		Persistence: config.Persistence{
			DefaultStore: "file", VisibilityStore: "file", NumHistoryShards: 1, DataStores: map[string]config.DataStore{"file": {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: address.String()}},
		},
		Services: map[string]config.Service{},
	}
	// With fixed hosts, a restart does not wait for the members that the database remembers.
	hosts := map[primitives.ServiceName]static.Hosts{}
	for _, service := range temporal.DefaultServices {
		port := freeport.MustGetFreePort()
		if service == string(primitives.FrontendService) {
			port = int(address.Port())
		}
		c.Services[service] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnLocalHost: true}}
		hosts[primitives.ServiceName(service)] = static.SingleLocalHost(fmt.Sprint("127.0.0.1:", port))
	}
	server, err := temporal.NewServer(
		temporal.WithConfig(c), temporal.ForServices(temporal.DefaultServices), temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(settings), temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithLogger(log.NewNoopLogger()), temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
	)
	if err != nil {
		return err
	}
	return server.Start()
}

func createDatabase(database *config.SQL) error {
	if err := sqlite.SetupSchema(database); err != nil {
		return err
	}
	first, err := sqlite.NewNamespaceConfig(clusterName, namespace, false, nil)
	if err != nil {
		return err
	}
	return sqlite.CreateNamespaces(database, first)
}
