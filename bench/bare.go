package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A bare system is no peer. It does only the part of a job that no store can leave out, so it shows how far there is to go.
const (
	// bareLog writes all that has queued up to one file, with one sync. It has no index and no rules.
	bareLog = "bare-log"
	// bareKeep is bareLog with a reader that may keep its records.
	bareKeep = "bare-keep"
	// bareGRPC is bareLog with its file in another process, behind one gRPC stream that echoes each write.
	bareGRPC = "bare-grpc"
	// bareServer is the system of that process.
	bareServer = "bare-server"
	// bareFiles writes the bodies as they are, to a file for each stream.
	bareFiles = "bare-files"
	// bareSockets writes server-sent events straight to their connections.
	bareSockets = "bare-sockets"
)

func isBare(system string) bool { return strings.HasPrefix(system, "bare-") || system == diskLimit }

const (
	// bareLogFile is in the trial's directory. It begins as bareLogZeros, which small appends do not outgrow in a trial.
	bareLogFile  = "log"
	bareLogZeros = 192 << 20
	// bareWindowBytes is large enough that gRPC's flow control never waits.
	bareWindowBytes = 16 << 20
)

// A groupCommit makes one write of all that was appended during the last.
type groupCommit struct {
	wake chan struct{}

	mu   sync.Mutex
	data []byte
	// open is nil while data is empty.
	open *commitGroup
}

type commitGroup struct {
	done chan struct{}
	err  error
}

// openGroupCommit returns the log of [bareLog] or [bareGRPC].
func (t *trial) openGroupCommit() (*groupCommit, error) {
	open := t.openLogFile
	if t.System == bareGRPC {
		open = t.dialLogFile
	}
	write, err := open()
	if err != nil {
		return nil, err
	}
	c := &groupCommit{wake: make(chan struct{}, 1)}
	// It ends with the trial's process.
	go c.loop(write)
	return c, nil
}

// append returns once data is durable.
func (c *groupCommit) append(data []byte) error {
	c.mu.Lock()
	if c.open == nil {
		c.open = &commitGroup{done: make(chan struct{})}
		c.wake <- struct{}{}
	}
	g := c.open
	c.data = append(c.data, data...)
	c.mu.Unlock()
	<-g.done
	return g.err
}

func (c *groupCommit) loop(write func([]byte) error) {
	var data []byte
	for range c.wake {
		// The last group's writers are about to append again.
		runtime.Gosched()
		c.mu.Lock()
		g := c.open
		data, c.data, c.open = c.data, data[:0], nil
		c.mu.Unlock()
		g.err = write(data)
		close(g.done)
	}
}

// openLogFile returns a function that adds to the log and syncs it.
func (t *trial) openLogFile() (func([]byte) error, error) {
	file, err := t.createBareFile(bareLogFile, bareLogZeros)
	return func(data []byte) error { return file.append(data) }, err
}

// dialLogFile is openLogFile in another process.
func (t *trial) dialLogFile() (func([]byte) error, error) {
	address, err := t.startOwnServer(bareServer)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(bareWindowBytes), grpc.WithStaticConnWindowSize(bareWindowBytes))
	if err != nil {
		return nil, err
	}
	t.later(conn.Close)
	stream, err := conn.NewStream(context.WithoutCancel(t.ctx), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/bare/Echo")
	return func(data []byte) error {
		if err := stream.SendMsg(wrapperspb.Bytes(data)); err != nil {
			return err
		}
		return stream.RecvMsg(new(wrapperspb.BytesValue))
	}, err
}

// serveLogFile prints its address, and serves until its input ends.
func serveLogFile(t *trial) error {
	write, openErr := t.openLogFile()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(openErr, err); err != nil {
		return err
	}
	echo := func(_ any, stream grpc.ServerStream) error {
		for {
			var message wrapperspb.BytesValue
			if err := stream.RecvMsg(&message); err != nil {
				return err
			}
			if err := errors.Join(write(message.GetValue()), stream.SendMsg(&message)); err != nil {
				return err
			}
		}
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(echo), grpc.StaticStreamWindowSize(bareWindowBytes), grpc.StaticConnWindowSize(bareWindowBytes))
	defer server.Stop()
	go func() { _ = server.Serve(listener) }() // If it fails, so does the client.
	fmt.Println(listener.Addr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
