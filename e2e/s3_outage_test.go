package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hob/hob/client"
	"github.com/hob/hob/internal/rig"
	"github.com/hob/hob/internal/server"
	"github.com/hob/hob/internal/store/s3/s3test"
)

func TestS3OutageStallsAndCatchesUp(t *testing.T) { testOutage(t, 0) }

// testOutage fails the store in several ways in a row. Its two ways of being down each last at least half of length.
func testOutage(t *testing.T, length time.Duration) {
	h := newBucketHost(t)
	cold := h.newSprite(t)
	check(t, errors.Join(h.Stop(), h.Start(t.Context())))
	name := h.newSprite(t)
	commits := h.startCommitting(t, name)
	equal(t, "a cold sprite is stale", h.statusOf(t, cold).Stale, false)

	h.link.Down()
	var readErrors bytes.Buffer
	const readUncached = "set -o pipefail; cat /usr/bin/git /usr/bin/perl | md5sum"
	reader := must(h.Client.Start(t.Context(), name, bash(readUncached), client.Streams{Stderr: &readErrors}))(t)
	wantAnswers := func(why string, least time.Duration) {
		t.Helper()
		until := time.Now().Add(least)
		eventually(t, "the problem says "+why, func() bool { return strings.Contains(h.statusOf(t, name).Problem, why) })
		for again := true; again; again = time.Now().Before(until) {
			equal(t, "a cold sprite is stale", h.statusOf(t, cold).Stale, true)
			page := h.listPage(t, name)
			if !page.Stale || len(page.Sprites) == 0 || page.Sprites[0].Problem == "" {
				t.Fatalf("the list is %+v", page)
			}
			time.Sleep(min(least, time.Second))
		}
	}
	wantAnswers("check that the store is up", length/2)
	if length > 0 {
		h.link.Hang()
		wantAnswers("stopped answering", length/2)
	}
	h.link.Refuse(http.StatusForbidden, "InvalidAccessKeyId")
	wantAnswers("AWS_ACCESS_KEY_ID", 0)
	eventually(t, "the metrics show the outage", func() bool {
		series := h.scrape(t)
		failed := series[`hob_store_requests_total{operation="put",outcome="error"}`] + series[`hob_store_requests_total{operation="get",outcome="error"}`]
		return min(failed, series["hob_sprites_with_problem"], series["hob_sprites_stalled"], series["hob_unsynced_bytes"], series["hob_sync_lag_seconds"]) > 0
	})
	h.link.Refuse(http.StatusInsufficientStorage, "XMinioStorageFull")
	wantAnswers("the store is full", 0)
	h.link.Refuse(http.StatusNotFound, "NoSuchBucket")
	wantAnswers("NoSuchBucket", 0)

	h.link.Up()
	if exit, err := reader.Wait(); err != nil || exit.Code != 0 {
		t.Errorf("a read during the outage: %+v, %v: %s", exit, err, &readErrors)
	}
	rows := h.wantCaughtUp(t, name, commits)
	equal(t, "the list is stale", h.listPage(t, name).Stale, false)

	// With its logs and cache gone, the host has only what reached the store.
	h.Kill()
	check(t, errors.Join(os.RemoveAll(filepath.Join(h.Data, "disks")), h.Start(t.Context())))
	h.wantRows(t, name, rows)
}

// wantCaughtUp wants the guest to have noticed no more than a pause, and returns how many commits the store has.
func (h *host) wantCaughtUp(t *testing.T, sprite string, commits *committer) int {
	t.Helper()
	commits.awaitMore(t, 10)
	rows := commits.finish(t)
	finished := time.Now()
	equal(t, "errors in the guest's kernel", h.sh(t, sprite, "set -o pipefail; sudo dmesg | sed -n '/I.O error\\|EXT4-fs error/p'"), "")
	eventually(t, "the store has caught up", func() bool { return h.storedUpTo(t, sprite).After(finished) && h.statusOf(t, sprite).Problem == "" })
	return rows
}

func TestS3AFullHostDiskStallsAndCatchesUp(t *testing.T) { testFullDisk(t, 0) }

func testFullDisk(t *testing.T, length time.Duration) {
	const storeVariable = "HOB_TEST_STORE"
	if os.Getenv(storeVariable) == "" {
		runInOwnMounts(t, storeVariable+"="+must(minio())(t).URL(must(seededBucket())(t)))
		return
	}
	data, seeded := must(os.MkdirTemp(scratch, "small-"))(t), newData(t)
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(t, unix.Mount("tmpfs", data, "tmpfs", 0, "size=96m,mode=700"))
	t.Cleanup(func() { _ = unix.Unmount(data, unix.MNT_DETACH) })
	for _, large := range []string{"templates", "kits"} {
		check(t, os.Symlink(filepath.Join(seeded, large), filepath.Join(data, large)))
	}
	h := &host{&rig.Server{Data: data, Env: s3test.Env(), Args: []string{
		"--pool", "0", "--gc-interval", "0", "--store", os.Getenv(storeVariable), "--master-key-file", server.MasterKeyPath(seeded),
	}}}
	h.startForTest(t)
	name := h.newSprite(t)
	commits := h.startCommitting(t, name)

	// The server frees what it can, so the disk is full only while something else keeps taking that.
	ballast := must(os.Create(filepath.Join(data, "ballast")))(t)
	defer func() { _ = os.Truncate(ballast.Name(), 0); _ = ballast.Close() }()
	isStalled := func() bool {
		var err error
		for block := make([]byte, 64<<10); err == nil; {
			_, err = ballast.Write(block)
		}
		equal(t, fmt.Sprint(err, " is ENOSPC"), errors.Is(err, syscall.ENOSPC), true)
		page := h.listPage(t, name)
		equal(t, "the list is stale or empty", page.Stale || len(page.Sprites) == 0, false)
		return strings.Contains(h.statusOf(t, name).Problem, "no space left")
	}
	eventually(t, "the problem says that the disk is full", isStalled)
	for until := time.Now().Add(length); time.Now().Before(until); time.Sleep(100 * time.Millisecond) {
		isStalled()
	}
	check(t, ballast.Truncate(0))
	h.wantRows(t, name, h.wantCaughtUp(t, name, commits))
}

// runInOwnMounts runs the test again in a mount namespace, where it may mount whoever its user is.
func runInOwnMounts(t *testing.T, variables ...string) {
	again := exec.CommandContext(t.Context(), must(os.Executable())(t), "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(append(os.Environ(), isolatedVariable+"="+must(seed())(t)), variables...)
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if attr, uid, gid := again.SysProcAttr, os.Getuid(), os.Getgid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	said, err := again.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, said)
	}
	contains(t, "its output", string(said), "--- PASS: "+t.Name())
}

func (h *host) listPage(t *testing.T, prefix string) (page client.SpriteList) {
	t.Helper()
	reply := h.api(t, apiRequest{route: "GET /v1/sprites?prefix=" + prefix}).wantStatus(t, http.StatusOK)
	check(t, json.Unmarshal([]byte(reply.body), &page))
	return page
}
