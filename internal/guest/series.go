package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
)

const (
	maxListBytes = 64 << 20
	// A list beyond shortListBytes needs one of the sprite's maxLongLists, which bounds what they take together.
	shortListBytes = 1 << 20
	maxLongLists   = 2
	// itemCost is about what an item takes in memory, however few bytes encode it.
	itemCost, attributeCost = 128, 32
)

// Series is a call that sends events of one type.
type Series[Event any] struct{ call *call }

// Next returns the next event, or io.EOF after the last.
func (s Series[Event]) Next() (Event, error) {
	var event Event
	err := s.call.expect(KindEvent, &event)
	return event, err
}

// Close ends the call.
func (s Series[Event]) Close() { s.call.Close() }

// collect gathers the events of a call, each a list, up to limit items and maxListBytes.
func collect[Item any](c *call, limit int, longLists chan struct{}) ([]Item, error) {
	defer c.Close()
	items := []Item{}
	for size, long := 0, false; size <= maxListBytes && len(items) <= limit; {
		if !long && size > shortListBytes {
			select {
			case longLists <- struct{}{}:
				long = true
				defer func() { <-longLists }()
			case <-c.ctx.Done():
				return nil, context.Cause(c.ctx)
			}
		}
		f, err := c.next()
		if errors.Is(err, io.EOF) {
			return items, nil
		} else if err != nil {
			return nil, err
		}
		var batch []Item
		if err := f.Decode(&batch); err != nil {
			return nil, err
		}
		if f.Kind != KindEvent || len(batch) == 0 {
			return nil, fmt.Errorf("%w: a part of a list holds nothing", ErrProtocol)
		}
		items, size = append(items, batch...), size+len(f.Payload)
		for i := range batch {
			size += costOf(&batch[i])
		}
	}
	return nil, Errorf(CodeInvalid, "the list is longer than %d entries or %d MiB; ask for less", limit, maxListBytes>>20)
}

// costOf includes the parts of an item, each of which one byte can encode.
func costOf(item any) int {
	switch item := item.(type) {
	case *FileEvent:
		if item.Entry != nil {
			return itemCost + costOf(item.Entry)
		}
	case *Entry:
		if item == nil {
			return 0
		} else if detail := item.Detail; detail != nil {
			return 2*itemCost + len(detail.Attributes)*attributeCost + costOf(detail.Resolved)
		}
	}
	return itemCost
}
