package mcp

import (
	"context"
	"maps"
	"slices"

	"github.com/hob/hob/client"
)

// inSprite is the argument of a tool that acts on a sprite.
type inSprite struct {
	Sprite string `json:"sprite" jsonschema:"The sprite's name"`
}

type spriteSummary struct {
	Name    string   `json:"name"`
	Status  string   `json:"status"`
	URL     string   `json:"url"`
	Image   string   `json:"image"`
	Labels  []string `json:"labels,omitempty"`
	Problem string   `json:"problem,omitempty"`
}

func summarize(s client.Sprite) spriteSummary {
	return spriteSummary{Name: s.Name, Status: s.Status, URL: s.URL, Image: s.Image, Labels: s.Labels, Problem: s.Problem}
}

func (t *toolbox) addSpriteTools() {
	add(t, tool{"list_sprites", "List sprites", reads,
		"List the sprites that this connection may use, by name. A status of warm or cold means asleep; any tool wakes it."}, listSprites)
	add(t, tool{"get_sprite_info", "Describe a sprite", reads,
		"Get a sprite's status, URL, size, disk use, the names of its variables, and any problem. It does not wake the sprite."}, getSprite)
	add(t, tool{"create_sprite", "Create a sprite", adds,
		"Create a Linux computer, ready at once for exec. It keeps its files until it is destroyed. " +
			"If this connection is limited to names with a prefix, the error says which."}, createSprite)
	add(t, tool{"destroy_sprite", "Destroy a sprite", destroys | repeatable,
		"Destroy a sprite with its files, processes and checkpoints. No tool undoes this. An idle sprite sleeps, so there is no need to destroy one to pause it."}, destroySprite)
	add(t, tool{"fork", "Fork a sprite", adds | reachesOut,
		"Make independent copies of a sprite as it is now, running processes included, or as it was at a checkpoint. " +
			"It is quick whatever the disk holds, and leaves the original as it is."}, fork)
}

func listSprites(ctx context.Context, c *client.Client, in struct {
	Prefix string `json:"prefix,omitempty" jsonschema:"Only names that start with this"`
	paged
},
) (any, error) {
	p, position := page[spriteSummary]{skip: in.Offset}, 0
	for s, err := range c.List(ctx, client.ListOptions{Prefix: in.Prefix}) {
		if err != nil {
			return nil, err
		} else if !p.add(summarize(s), position) {
			break
		}
		position++
	}
	return p.result("sprites"), nil
}

func getSprite(ctx context.Context, c *client.Client, in inSprite) (any, error) {
	s, err := c.Get(ctx, in.Sprite)
	names := slices.Sorted(maps.Keys(s.Environment))
	s.Environment = nil // the values may be secrets
	return struct {
		client.Sprite
		Names []string `json:"environment_names,omitempty"`
	}{s, names}, err
}

func createSprite(ctx context.Context, c *client.Client, in struct {
	Name        string            `json:"name" jsonschema:"Lower-case letters, digits and hyphens, at least 3"`
	Image       string            `json:"image,omitempty" jsonschema:"An image of the server's, such as base, dev, or code-interpreter-v1 for run_code; by default the operator's choice"`
	CPUs        int               `json:"cpus,omitempty" min:"1"`
	RAMMB       int               `json:"ram_mb,omitempty" min:"1"`
	Environment map[string]string `json:"environment,omitempty" jsonschema:"Variables for every command and service"`
	Labels      []string          `json:"labels,omitempty"`
	TTLSeconds  *int              `json:"ttl_seconds,omitempty" min:"1" jsonschema:"Destroy it after this long; by default never"`
},
) (any, error) {
	s, err := c.Create(ctx, client.CreateRequest{
		Name: in.Name, Image: in.Image, Config: client.Config{CPUs: in.CPUs, RAMMB: in.RAMMB},
		Environment: in.Environment, Labels: in.Labels, TimerSettings: client.TimerSettings{TTLSeconds: in.TTLSeconds},
	})
	return summarize(s), err
}

func fork(ctx context.Context, c *client.Client, in struct {
	inSprite
	Names      []string `json:"names" jsonschema:"One name for each copy"`
	Checkpoint string   `json:"checkpoint,omitempty" jsonschema:"A checkpoint's id, such as v1"`
	DiskOnly   bool     `json:"disk_only,omitempty" jsonschema:"Copy the files but not the processes"`
},
) (any, error) {
	forks, err := c.Fork(ctx, in.Sprite, client.ForkRequest{Names: in.Names, Checkpoint: in.Checkpoint, DiskOnly: in.DiskOnly})
	var made []spriteSummary
	for _, s := range forks {
		made = append(made, summarize(s))
	}
	return object{"sprites": made}, err
}

func destroySprite(ctx context.Context, c *client.Client, in struct {
	Name string `json:"name" jsonschema:"The sprite's name"`
},
) (any, error) {
	return object{"destroyed": in.Name}, c.Delete(ctx, in.Name)
}
