package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/seal"
	"github.com/hob/hob/internal/store"
	"github.com/hob/hob/internal/typed"
)

// MasterKeyPath is where a server keeps the master key that it generated.
func MasterKeyPath(data string) string { return filepath.Join(data, "master.key") }

func masterKey(ctx context.Context, config Config, objects store.Store, log *slog.Logger) (seal.MasterKey, error) {
	key, err := givenMasterKey(ctx, config, objects)
	if err != nil {
		return key, err
	} else if !key.IsZero() {
		return newKeyholder(config, objects, log).resume(ctx, key)
	}
	// The key is durable before anything is sealed with it.
	key, path := seal.GenerateMasterKey(), MasterKeyPath(config.Data)
	log.Warn("made a master key; back it up, because the store cannot be read without it", "path", path)
	return key, writeDurably(path, key.Hex())
}

// givenMasterKey returns the zero key if there is none and the server may make one.
func givenMasterKey(ctx context.Context, config Config, objects store.Store) (key seal.MasterKey, err error) {
	if config.MasterKey != "" {
		return seal.ParseMasterKey(config.MasterKey)
	}
	if place, _ := parseStoreURL(config.StoreURL()); place.folder == "" && config.MasterKeyFile == "" {
		return key, demandMasterKey(ctx, config, objects)
	}
	path := cmp.Or(config.MasterKeyFile, MasterKeyPath(config.Data))
	if key, err = readKey(path); err == nil {
		return newKeyholder(config, objects, nil).inForce(ctx, key)
	} else if config.MasterKeyFile != "" || !errors.Is(err, os.ErrNotExist) {
		return key, fmt.Errorf("read the master key from %s: %w", path, err)
	}
	used, err := catalog.Initialized(ctx, objects)
	if used {
		err = fmt.Errorf("the store in %s has a master key, and %s is missing; restore that file, or set HOB_MASTER_KEY", config.StoreURL(), path)
	}
	return key, err
}

// demandMasterKey ignores a key in the data folder: the bucket is meant to outlive that folder.
func demandMasterKey(ctx context.Context, config Config, objects store.Store) error {
	used, err := catalog.Initialized(ctx, objects)
	switch {
	case err != nil:
		return err
	case used:
		return fmt.Errorf("an S3 store needs its master key: set HOB_MASTER_KEY or --master-key-file to the key that it was made with "+
			"(a store that was once a folder has it in that host's %s), and keep a copy off this host", MasterKeyPath(config.Data))
	}
	return errors.New("an S3 store needs a master key that outlives this host: make one with `openssl rand -hex 32`, " +
		"keep a copy somewhere safe, and set HOB_MASTER_KEY or --master-key-file")
}

// setAdminToken uses the operator's token, or else the one saved for the local client, which it makes the first time.
func setAdminToken(config Config, tokens *auth.Tokens) error {
	if config.AdminToken != "" {
		return tokens.SetAdmin(config.AdminToken)
	}
	path := AdminTokenPath(config.Data)
	token, err := typed.ReadValue(path)
	if errors.Is(err, os.ErrNotExist) {
		token = auth.NewAdminToken()
		err = writeDurably(path, token)
	}
	if err == nil {
		err = tokens.SetAdmin(token)
	}
	if err != nil {
		return fmt.Errorf("use the token in %s (delete the file to get a new one): %w", path, err)
	}
	return nil
}
