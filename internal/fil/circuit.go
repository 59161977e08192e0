package fil

import (
	"fmt"
	"slices"
	"strings"
)

// A Circuit names one of the twenty circuits, each of which has a key of its own.
type Circuit struct {
	Kind Kind
	Size SectorSize
}

// Circuits returns every circuit, by kind and then by size.
func Circuits() []Circuit {
	var all []Circuit
	for _, k := range Kinds() {
		for _, s := range SectorSizes() {
			all = append(all, Circuit{k, s})
		}
	}
	return all
}

// Valid reports whether c is one of Circuits.
func (c Circuit) Valid() bool { return slices.Contains(Kinds(), c.Kind) && c.Size.Valid() }

// String returns a name for messages, such as "32GiB window-post".
func (c Circuit) String() string { return c.Size.String() + " " + c.Kind.String() }

// ID returns the circuit's id in cuzk's style, such as "wpost-32g" or "porep-2k".
func (c Circuit) ID() string {
	kind := c.Kind.String()
	if c.Kind.IsPoSt() {
		kind = c.Kind.names()[1]
	}
	return kind + "-" + c.Size.shortName()
}

// ParseCircuit reads an ID, or any name of a kind and of a size joined by a hyphen.
func ParseCircuit(text string) (Circuit, error) {
	if i := strings.LastIndexByte(text, '-'); i >= 0 {
		kind, kindErr := ParseKind(text[:i])
		size, sizeErr := ParseSectorSize(text[i+1:])
		if kindErr == nil && sizeErr == nil {
			return Circuit{kind, size}, nil
		}
	}
	return Circuit{}, fmt.Errorf("unknown circuit %q: join porep, snap, wpost or winning to 2k, 8m, 512m, 32g or 64g, as in porep-32g", text)
}

// Inputs returns the number of a partition's public inputs, the constant one included.
func (c Circuit) Inputs() int {
	switch c.Kind {
	case PoRep:
		return 4 + c.Size.PoRep().Challenges*(DRGParents+ExpanderParents+4)
	case Snap:
		return 5
	}
	shape := c.PoSt()
	return 1 + shape.Sectors*(1+shape.Challenges)
}

// ParamsFile returns the published name of the circuit's proving key.
func (c Circuit) ParamsFile() string { return c.keyName() + ".params" }

// VerifyingKeyFile returns the published name of the circuit's verifying key.
func (c Circuit) VerifyingKeyFile() string { return c.keyName() + ".vk" }

func (c Circuit) keyName() string {
	tree := "merkletree-poseidon_hasher-" + c.Size.TreeR().String()
	var family string
	switch c.Kind {
	case PoRep:
		family = "stacked-proof-of-replication-" + tree + "-sha256_hasher"
	case Snap:
		family = "empty-sector-update-" + tree
	default:
		family = "proof-of-spacetime-fallback-" + tree
	}
	return "v28-" + family + "-" + keyIDs[c.Kind][slices.Index(SectorSizes(), c.Size)]
}

// keyIDs are the hashes in the published names, by kind and in size order.
var keyIDs = [...][5]string{
	PoRep: {
		"032d3138d22506ec0082ed72b2dcba18df18477904e35bafee82b3793b06832f",
		"ecd683648512ab1765faa2a5f14bab48f676e633467f0aa8aad4b55dcb0652bb",
		"6babf46ce344ae495d558e7770a585b2382d54f225af8ed0397b8be7c3fcd472",
		"82a357d2f2ca81dc61bb45f4a762807aedee1b0a53fd6c4e77b46a01bfef7820",
		"96f1b4a04c5c51e4759bbf224bbc2ef5a42c7100f16ec0637123f16a845ddfb2",
	},
	Snap: {
		"fb9e095bebdd77511c0269b967b4d87ba8b8a525edaa0e165de23ba454510194",
		"92180959e1918d26350b8e6cfe217bbdd0a2d8de51ebec269078b364b715ad63",
		"61fa69f38b9cc771ba27b670124714b4ea77fbeae05e377fb859c4a43b73a30c",
		"3b7f44a9362e3985369454947bc94022e118211e49fd672d52bec1cbfd599d18",
		"102e1444a7e9a97ebf1e3d6855dcc77e66c011ea66f936d9b2c508f87f2f83a7",
	},
	WindowPoSt: {
		"0170db1f394b35d995252228ee359194b13199d259380541dc529fb0099096b0",
		"5294475db5237a2e83c3e52fd6c2b03859a1831d45ed08c4f35dbf9a803165a9",
		"0cfb4f178bbb71cf2ecfcd42accce558b27199ab4fb59cb78f2483fe21ef36d9",
		"0377ded656c6f524f1618760bffe4e0a1c51d5a70c4509eedae8a27555733edc",
		"2627e4006b67f99cef990c0a47d5426cb7ab0a0ad58fc1061547bf2d28b09def",
	},
	WinningPoSt: {
		"3ea05428c9d11689f23529cde32fd30aabd50f7d2c93657c1d3650bca3e8ea9e",
		"50c7368dea9593ed0989e70974d28024efa9d156d585b7eea1be22b2e753f331",
		"7d739b8cf60f1b0709eeebee7730e297683552e4b69cab6984ec0285663c5781",
		"559e581f022bb4e4ec6e719e563bf0e026ad6de42e56c18714a2c692b1b88d7e",
		"b62098629d07946e9028127e70295ed996fe3ed25b0f9f88eb610a0ab4385a3c",
	},
}
