package template

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"slices"
	"strings"

	"github.com/hob/hob/internal/auth"
	"github.com/hob/hob/internal/catalog"
	"github.com/hob/hob/internal/images"
)

const (
	// DefaultTag is that of a name which has none.
	DefaultTag = "default"
	// latestInImage spells the tag "latest", which in an image's name means no tag. No tag has capitals.
	latestInImage = "LATEST"
	maxTags       = 10 // in one request
)

var (
	namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,127}$`)
	tagPattern  = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,63}$`)
	idPattern   = regexp.MustCompile(`^t[a-z2-7]{19}$`)
	// A build's id may stand in place of a tag.
	buildIDPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// Name is a template's in its organization. Like an image's, it begins with @PREFIX/ if a token with a prefix made it.
type Name string

// ID follows from the name, so that no record has to keep it.
func (n Name) ID(org string) string {
	sum := sha256.Sum256([]byte(org + " " + string(n)))
	return "t" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:19])
}

func (n Name) scope() string { return catalog.ImageScope(string(n)) }

// Alias is the name as its maker gave it.
func (n Name) Alias() string { return strings.TrimPrefix(string(n), "@"+n.scope()+"/") }

// Full has a namespace, which is the scope or else the organization.
func (n Name) Full(org string) string {
	if n.scope() != "" {
		return string(n)
	}
	return org + "/" + string(n)
}

// image is the name of the image that is one of its tags.
func (n Name) image(tag string) string {
	switch tag {
	case "", DefaultTag:
		return string(n)
	case "latest":
		tag = latestInImage
	}
	return string(n) + ":" + tag
}

// NameOf returns the template and the tag that an image is.
func NameOf(image catalog.Image) (Name, string) {
	if image.Template == nil {
		return Name(image.Name), DefaultTag
	}
	name, tag, _ := strings.Cut(image.Name, ":")
	return Name(name), cmp.Or(strings.ToLower(tag), DefaultTag)
}

// split reads [NAMESPACE/]NAME[:TAG], and drops a namespace that is the organization.
func split(org, reference string) (name, tag string) {
	name = strings.TrimPrefix(reference, org+"/")
	if i := strings.LastIndexAny(name, ":/"); i >= 0 && name[i] == ':' {
		return name[:i], name[i+1:]
	}
	return name, ""
}

func hasNamespace(org, reference string) bool {
	return strings.HasPrefix(strings.ToLower(reference), org+"/")
}

// newName returns the template and the tags that the caller asks to make.
func newName(caller auth.Principal, reference string, tags []string) (Name, []string, error) {
	reference = strings.ToLower(strings.TrimSpace(reference))
	name, tag := split(caller.Org, strings.TrimPrefix(reference, "@"+caller.Scope()+"/"))
	if !namePattern.MatchString(name) || idPattern.MatchString(name) {
		return "", nil, images.Errorf(images.ErrInvalid, "%.80q cannot name a template: use up to 128 letters, digits, - and _, and nothing that reads as a template's id", name)
	}
	scoped, err := images.NameFor(caller, name)
	if err != nil {
		return "", nil, err
	}
	if strings.Contains(reference, ":") {
		tags = append([]string{tag}, tags...)
	} else if len(tags) == 0 {
		tags = []string{DefaultTag}
	}
	tags, err = checkTags(tags)
	return Name(scoped), tags, err
}

// checkTags returns them in lower case, each once.
func checkTags(given []string) (tags []string, err error) {
	if len(given) == 0 || len(given) > maxTags {
		return nil, images.Errorf(images.ErrInvalid, "give 1 to %d tags, not %d", maxTags, len(given))
	}
	for _, tag := range given {
		if tag = strings.ToLower(strings.TrimSpace(tag)); !tagPattern.MatchString(tag) || buildIDPattern.MatchString(tag) {
			return nil, images.Errorf(images.ErrInvalid, "%.80q cannot be a tag: use up to 64 letters, digits and . _ -, and no UUID", tag)
		} else if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}
