// Command sarama is one member of a consumer group in the incident benchmark. Its arguments are
// settings of the form NAME=VALUE. It leaves the group on SIGTERM, and exits on a poison pill.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"math/rand"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/IBM/sarama"
)

const (
	backlogAge = 5 * time.Second
	// Oversleeping by up to this much is deducted from the next record's handling time.
	maxOversleep = 20 * time.Millisecond
)

// handler handles one record at a time over all of its partitions, by sleeping.
type handler struct {
	group          string
	handlingMs     float64
	slowHandlingMs float64
	firstRecord    sync.Once

	mutex            sync.Mutex
	random           *rand.Rand
	busyUntil        time.Time
	lastBacklogEvent time.Time
}

func (h *handler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (h *handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *handler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for {
		select {
		case <-session.Context().Done():
			return nil
		case message, isOpen := <-claim.Messages():
			if !isOpen {
				return nil
			}
			h.handleRecord(message)
			session.MarkMessage(message, "")
		}
	}
}

func (h *handler) logEvent(name string) {
	fmt.Println("event", time.Now().UnixMilli(), h.group, name)
}

func (h *handler) handleRecord(message *sarama.ConsumerMessage) {
	h.firstRecord.Do(func() { h.logEvent("first_record") })
	meanMs := h.handlingMs
	switch {
	case bytes.Contains(message.Value, []byte("poison")):
		h.logEvent("crash")
		os.Exit(1)
	case bytes.Contains(message.Value, []byte("hang")):
		// Only this partition's goroutine blocks.
		h.logEvent("hang")
		select {}
	case bytes.Contains(message.Value, []byte("expensive")):
		meanMs = h.slowHandlingMs
	}

	h.mutex.Lock()
	defer h.mutex.Unlock()
	if earliest := time.Now().Add(-maxOversleep); h.busyUntil.Before(earliest) {
		h.busyUntil = earliest
	}
	h.busyUntil = h.busyUntil.Add(time.Duration(meanMs * (0.5 + h.random.Float64()) * float64(time.Millisecond)))
	time.Sleep(time.Until(h.busyUntil))
	if time.Since(message.Timestamp) > backlogAge && time.Since(h.lastBacklogEvent) >= time.Second {
		h.lastBacklogEvent = time.Now()
		h.logEvent("backlog")
	}
}

func parseNumber(text string) float64 {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		log.Fatal(err)
	}
	return number
}

func main() {
	settings := map[string]string{}
	for _, argument := range os.Args[1:] {
		name, value, _ := strings.Cut(argument, "=")
		settings[name] = value
	}
	recordHandler := &handler{
		group:          settings["group"],
		handlingMs:     parseNumber(settings["handling_ms"]),
		slowHandlingMs: parseNumber(settings["slow_handling_ms"]),
		random:         rand.New(rand.NewSource(int64(parseNumber(settings["seed"])))),
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	config := sarama.NewConfig()
	config.ClientID = settings["id"]
	group, err := sarama.NewConsumerGroup([]string{settings["brokers"]}, settings["group"], config)
	if err != nil {
		log.Fatal(err)
	}
	// Consume returns at each rebalance.
	for ctx.Err() == nil {
		if err := group.Consume(ctx, strings.Split(settings["topics"], ","), recordHandler); err != nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
	if err := group.Close(); err != nil {
		log.Fatal(err)
	}
}
