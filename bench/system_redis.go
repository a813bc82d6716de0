package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/cenkalti/backoff/v5"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const (
	// redisAuto uses the client's experimental automatic pipelining, for writers of single records.
	redisAuto  = "redis-auto"
	redisField = "b"
	// redisConnections gives each writer and each blocked reader its own.
	redisConnections = 1100
	redisPage        = 1000
)

// redisSystem is Redis Streams, through Redis's own Go client.
type redisSystem struct {
	ctx    context.Context
	client *redis.Client
	// shared, if set, gathers the commands of concurrent writers into pipelines.
	shared *redis.AutoPipeliner
}

func freePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port), l.Close()
}

// findRedis checks that the program is there, if a workload still needs it.
func findRedis(chosen []workload, all results) error {
	needed := slices.ContainsFunc(chosen, func(w workload) bool {
		return !all.cover(&w) && slices.ContainsFunc(w.entrants, func(e entrant) bool { return strings.HasPrefix(e.System, "redis") })
	})
	if _, err := exec.LookPath("redis-server"); needed && err != nil {
		return fmt.Errorf("install Redis, or leave it out with -systems: %w", err)
	}
	return nil
}

func openRedis(t *trial) (system, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	server := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", t.Dir, "--save", "", "--appendonly", "yes", "--appendfsync", "always")
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		return nil, err
	}
	t.later(func() error { return errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait()) })
	logging.Disable()
	s := &redisSystem{ctx: t.ctx, client: redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, PoolSize: redisConnections, ReadTimeout: time.Minute})}
	t.later(s.client.Close)
	if t.System == redisAuto {
		if s.shared, err = s.client.AutoPipeline(); err != nil {
			return nil, err
		}
	}
	return s, s.await("loading:0")
}

// await waits until the server says all these things of its files.
func (s *redisSystem) await(lines ...string) error {
	_, err := backoff.Retry(s.ctx, func() (string, error) {
		info, err := s.client.Info(s.ctx, "persistence").Result()
		for _, line := range lines {
			if err == nil && !strings.Contains(info, "\n"+line) {
				err = fmt.Errorf("redis does not say %s", line)
			}
		}
		return info, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(2*time.Minute))
	return err
}

func (s *redisSystem) writer(stream int) (writer, error) {
	key := strconv.Itoa(stream)
	return func(bodies [][]byte) error {
		if s.shared != nil {
			return s.shared.XAdd(s.ctx, &redis.XAddArgs{Stream: key, Values: []any{redisField, bodies[0]}}).Err()
		}
		pipe := s.client.Pipeline()
		for _, body := range bodies {
			pipe.Do(s.ctx, "XADD", key, "*", redisField, body)
		}
		_, err := pipe.Exec(s.ctx)
		return err
	}, nil
}

func redisBody(message redis.XMessage) []byte {
	body, _ := message.Values[redisField].(string)
	return unsafe.Slice(unsafe.StringData(body), len(body))
}

func (s *redisSystem) read(stream int, visit func([]byte)) error {
	for from := "-"; ; {
		page, err := s.client.XRangeN(s.ctx, strconv.Itoa(stream), from, "+", redisPage).Result()
		if len(page) == 0 {
			return err
		}
		for _, message := range page {
			visit(redisBody(message))
		}
		from = "(" + page[len(page)-1].ID
	}
}

func (s *redisSystem) follow(stream int, ready func(), visit func([]byte) bool) error {
	conn := s.client.Conn()
	err := conn.Ping(s.ctx).Err()
	ready()
	for after, more := "0", true; more && err == nil; {
		var streams []redis.XStream
		if streams, err = conn.XRead(s.ctx, &redis.XReadArgs{Streams: []string{strconv.Itoa(stream), after}}).Result(); err == nil {
			for _, message := range streams[0].Messages {
				after, more = message.ID, visit(redisBody(message))
			}
		}
	}
	return errors.Join(err, conn.Close())
}

func (s *redisSystem) settle() error {
	idle := func() error { return s.await("aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0") }
	return errors.Join(idle(), s.client.BgRewriteAOF(s.ctx).Err(), idle())
}
