package verdict

import (
	"cmp"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/upgradegate/limits"
)

// An earlier release of the catalog component publishes a list of updates, and no graph.
func TestRemedyFromAListOfUpdates(t *testing.T) {
	type state = v1alpha1.InstalledOperatorStatus
	up := func(version, channel string, steps int32, limit string) v1alpha1.Update {
		u := v1alpha1.Update{Name: "w.v" + version, Version: version, Channel: channel, Steps: steps}
		if limit != "none" {
			u.MaxOpenShiftVersion = &limit
		}
		return u
	}
	pinnedOut := func(u v1alpha1.Update) v1alpha1.Update {
		u.OutsidePin = true
		return u
	}
	following := func(s state, updates ...v1alpha1.Update) state {
		s.Subscription, s.Channel, s.UpdatesKnown, s.Updates = "w", "stable", true, updates
		return s
	}
	window := []v1alpha1.Setting{{Field: olm.SettingWindows, Value: `[{"start":"02:00"}]`, Source: "InstallPolicy a/nights"}}
	for name, tc := range map[string]struct {
		status       state
		target, want string
	}{
		"the nearest, not the newest": {
			status: following(state{}, up("4", "stable", 3, "none"), up("2", "stable", 1, "4.20"), up("3", "stable", 1, "4.21")),
			want:   "Update to 2 (w.v2) in channel stable.",
		},
		"several steps, past low and invalid limits": {
			status: following(state{}, up("2", "stable", 1, "4.19"), up("3", "stable", 2, "4.20,4.21"), up("4", "stable", 2, ""),
				up("5", "stable", 3, "none")),
			want: "Update to 5 (w.v5) in channel stable, 3 steps away.",
		},
		"the followed channel before a nearer one": {
			status: following(state{}, up("3", "stable", 2, "4.20"), up("9", "fast", 1, "4.20")),
			want:   "Update to 3 (w.v3) in channel stable, 2 steps away.",
		},
		"only another channel, which the waiting plan does not hold": {
			status: following(state{PlanAwaitingApproval: "install-a"}, up("2", "stable", 1, "4.19"), up("9", "fast", 1, "4.20")),
			want: "Only another channel than stable has an update that permits OpenShift 4.20: " +
				"switch Subscription w to reach 9 (w.v9) in channel fast.",
		},
		"another channel, entered from an update that the plan holds": {
			status: following(state{PlanAwaitingApproval: "install-a"}, up("2", "stable", 1, "4.19"),
				v1alpha1.Update{Name: "w.v9", Version: "9", Channel: "fast", Steps: 2, After: "w.v2"}),
			want: "Only another channel than stable has an update that permits OpenShift 4.20: " +
				"update to w.v2 first, then switch Subscription w " +
				"to reach 9 (w.v9) in channel fast, 2 steps away. InstallPlan install-a is awaiting approval.",
		},
		"awaiting approval": {
			status: following(state{PlanAwaitingApproval: "install-a"}, up("2", "stable", 1, "4.20")),
			want:   "Update to 2 (w.v2) in channel stable. InstallPlan install-a is awaiting approval.",
		},
		"Manual approval, before there is a plan": {
			status: following(state{ManualApproval: true, Settings: window}, up("2", "stable", 1, "4.20")),
			want:   "Update to 2 (w.v2) in channel stable. Subscription w asks for approval of each InstallPlan.",
		},
		"a window": {
			status: following(state{Settings: window}, up("2", "stable", 1, "4.20")),
			want:   "Update to 2 (w.v2) in channel stable. It waits for a window of InstallPolicy a/nights.",
		},
		"a window that the next update tells of": {
			status: following(state{Settings: window, AvailableUpdate: &v1alpha1.AvailableUpdate{
				HeldBy: olm.ReasonHeldByWindow, Message: "The next window opens on Saturday.",
			}}, up("2", "stable", 1, "4.20")),
			want: "Update to 2 (w.v2) in channel stable. The next window opens on Saturday.",
		},
		"pinned": {
			status: following(state{VersionPin: "<2"}, pinnedOut(up("2", "stable", 1, "4.20"))),
			want: `Update to 2 (w.v2) in channel stable. The version pin "<2" holds it: ` +
				`widen the annotation triptych.dev/version of Subscription w.`,
		},
		"a pin that lets one through": {
			status: following(state{VersionPin: "!2"}, pinnedOut(up("2", "stable", 1, "4.20")), up("3", "stable", 1, "4.20")),
			want:   "Update to 3 (w.v3) in channel stable.",
		},
		"Kubernetes": {
			status: following(state{},
				v1alpha1.Update{Name: "w.v2", Version: "2", Channel: "stable", Steps: 1, MaxKubernetesVersion: "1.24.999"},
				v1alpha1.Update{
					Name: "w.v3", Version: "3", Channel: "stable", Steps: 1,
					NativeAPIs: []v1alpha1.API{{Group: "policy", Version: "v1beta1", Kind: "PodSecurityPolicy"}},
				},
				up("4", "stable", 1, "4.8")),
			target: "1.25",
			want:   "Update to 4 (w.v4) in channel stable.",
		},
		"none": {
			status: following(state{}, up("2", "stable", 1, "4.19")),
			want:   "No update in any channel permits OpenShift 4.20: ask its provider for one, or uninstall it.",
		},
		"none among those listed": {
			status: following(state{UpdatesOmitted: 7}, up("2", "stable", 1, "4.19")),
			want: "No update that its InstalledOperator lists permits OpenShift 4.20 (7 more are not listed): " +
				"ask its provider for one, or uninstall it.",
		},
		"catalog unreadable": {
			status: state{Subscription: "w"},
			want:   "Its updates are unknown because its catalog cannot be read: see Subscription w.",
		},
		"no Subscription": {
			status: state{Phase: "Succeeded"},
			want:   "No Subscription keeps it up to date: install a version that permits OpenShift 4.20, or uninstall it.",
		},
		"being replaced": {
			status: state{Phase: "Replacing"},
			want:   "A newer version is replacing it: wait for that one to succeed.",
		},
	} {
		outlook, ok := OutlookOf(&v1alpha1.InstalledOperator{Status: tc.status})
		blocker := Operator{Name: "w.v1", Limits: limits.Of(with(installed("4.19"), olm.AnnotationMaxKubernetesVersion, "1.24"), nil)}
		facts := Facts{Operators: []Operator{blocker}, Outlooks: map[types.NamespacedName]Outlook{{Name: blocker.Name}: outlook}}
		if got := Judge(to(t, cmp.Or(tc.target, "4.20")), facts).Blockers[0].Remedy; !ok || got != tc.want {
			t.Errorf("%s:\nwant %s\n got %s", name, tc.want, got)
		}
	}
}
