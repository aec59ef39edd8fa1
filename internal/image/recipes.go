//go:build linux

package image

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// recipe/ makes base. Each folder of layers/ adds to it, and layers/extend.sh says what one may hold.
//
//go:embed recipe all:layers
var recipeFiles embed.FS

// CodeInterpreter is the image with Jupyter kernels, and a server in front of them.
const CodeInterpreter = "code-interpreter"

// A recipe is base, and layers on top of it.
type recipe struct {
	name      string
	layers    []string // applied in this order
	without   []string // packages of base that a layer replaces
	treeLimit string   // the size of the tmpfs on which it is assembled
	takes     string
	needs     string
}

var recipes = []recipe{
	{name: baseName, treeLimit: "3g", takes: "a minute or more", needs: "1.5 GiB of memory and 1 GiB in the image cache"},
	{
		name: "dev", layers: []string{"dev", "cursor"}, without: []string{"nodejs", "npm"},
		treeLimit: "10g", takes: "several minutes", needs: "6 GiB of memory and 4 GiB in the image cache",
	},
	{
		name: CodeInterpreter, layers: []string{CodeInterpreter},
		treeLimit: "6g", takes: "a few minutes", needs: "4 GiB of memory and 3 GiB in the image cache",
	},
}

// Recipes names the images that can be built from packages.
func Recipes() (names []string) {
	for _, r := range recipes {
		names = append(names, r.name)
	}
	return names
}

func findRecipe(name string) (recipe, error) {
	if i := slices.Index(Recipes(), name); i >= 0 {
		return recipes[i], nil
	}
	return recipe{}, fmt.Errorf("there is no recipe for %q: choose %s", name, strings.Join(Recipes(), " or "))
}

// inputs returns the recipe's files, by the paths at which recipe/build.sh expects them.
func (r recipe) inputs() (map[string][]byte, error) {
	files := map[string][]byte{}
	add := func(from, to string) error {
		return fs.WalkDir(recipeFiles, from, func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				files[strings.TrimPrefix(to+strings.TrimPrefix(path, from), "/")], err = recipeFiles.ReadFile(path)
			}
			return err
		})
	}
	if err := add("recipe", ""); err != nil || len(r.layers) == 0 {
		return files, err
	}
	errs := []error{add("layers/extend.sh", "guest/extend.sh")}
	packages := slices.DeleteFunc(strings.Fields(string(files["packages"])), func(name string) bool { return slices.Contains(r.without, name) })
	for _, layer := range r.layers {
		errs = append(errs, add("layers/"+layer, "guest/layers/"+layer))
		packages = append(packages, strings.Fields(string(files["guest/layers/"+layer+"/packages"]))...)
	}
	slices.Sort(packages)
	files["packages"] = []byte(strings.Join(slices.Compact(packages), "\n") + "\n")
	files["guest/order"] = []byte(strings.Join(r.layers, "\n") + "\n")
	return files, errors.Join(errs...)
}
