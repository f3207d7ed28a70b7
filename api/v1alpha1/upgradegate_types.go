package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterGateName is the UpgradeGate that is made automatically and speaks for the cluster.
const ClusterGateName = "cluster"

// ConditionUpgradeable is an UpgradeGate's verdict.
const ConditionUpgradeable = "Upgradeable"

// Reasons of an UpgradeGate's Upgradeable condition.
const (
	// ReasonOperatorsCompatible means that every operator permits the target.
	ReasonOperatorsCompatible = "OperatorsCompatible"
	// ReasonIncompatibleOperatorsInstalled means that there are blockers.
	ReasonIncompatibleOperatorsInstalled = "IncompatibleOperatorsInstalled"
	// ReasonErrorCheckingOperatorCompatibility means that the gate cannot tell, and so stays closed.
	ReasonErrorCheckingOperatorCompatibility = "ErrorCheckingOperatorCompatibility"
)

// Platform is whose release numbers a gate speaks of.
// +kubebuilder:validation:Enum=OpenShift;Kubernetes
type Platform string

const (
	// PlatformOpenShift judges operators by olm.maxOpenShiftVersion.
	PlatformOpenShift Platform = "OpenShift"
	// PlatformKubernetes judges operators by their highest Kubernetes version and native APIs.
	PlatformKubernetes Platform = "Kubernetes"
)

// UpgradeGateSpec is the upgrade in question. What is left out is taken from the cluster.
type UpgradeGateSpec struct {
	// platform is OpenShift or Kubernetes. If left out, it follows from the versions given, or else is detected.
	// +optional
	Platform Platform `json:"platform,omitempty"`

	// currentVersion is the release to upgrade from, such as "4.18.3". It is detected if left out.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	CurrentVersion string `json:"currentVersion,omitempty"`

	// targetVersion is the release to upgrade to, such as "4.20". It defaults to the next minor.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	TargetVersion string `json:"targetVersion,omitempty"`
}

// Blocker is an operator that does not permit the upgrade.
type Blocker struct {
	// namespace is the ClusterServiceVersion's namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// name is the ClusterServiceVersion's name.
	Name string `json:"name"`
	// maxVersion is the highest release that it permits, where that can be read.
	// +optional
	MaxVersion string `json:"maxVersion,omitempty"`
	// invalid is true when it blocks because its limit cannot be read.
	// +optional
	Invalid bool `json:"invalid,omitempty"`
	// message says why it blocks.
	Message string `json:"message"`
	// remedy says how to clear it. It is absent unless the catalog component has published the InstalledOperator.
	// +optional
	Remedy string `json:"remedy,omitempty"`
}

// UpgradeGateStatus is the verdict.
type UpgradeGateStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions hold Upgradeable, the verdict, and Ready, which is True once one was reached.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// platform is the one that was judged.
	// +optional
	Platform Platform `json:"platform,omitempty"`
	// currentVersion is the release that the upgrade starts from.
	// +optional
	CurrentVersion string `json:"currentVersion,omitempty"`
	// targetVersion is the release that was judged.
	// +optional
	TargetVersion string `json:"targetVersion,omitempty"`

	// blockerCount counts all blockers, listed or not.
	// +optional
	BlockerCount int32 `json:"blockerCount"`
	// blockers are the operators that do not permit the upgrade, invalid ones first.
	// At most 1,000 are listed.
	// +listType=atomic
	// +optional
	Blockers []Blocker `json:"blockers,omitempty"`
}

// UpgradeGate says whether the installed operators permit a cluster upgrade.
// The one named cluster is made automatically; others ask "what if".
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=triptych
// +kubebuilder:printcolumn:name="Platform",type=string,JSONPath=`.status.platform`
// +kubebuilder:printcolumn:name="Current",type=string,JSONPath=`.status.currentVersion`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.status.targetVersion`
// +kubebuilder:printcolumn:name="Upgradeable",type=string,JSONPath=`.status.conditions[?(@.type=="Upgradeable")].status`
// +kubebuilder:printcolumn:name="Blockers",type=integer,JSONPath=`.status.blockerCount`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Upgradeable")].reason`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type UpgradeGate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the upgrade in question.
	// +optional
	Spec UpgradeGateSpec `json:"spec,omitempty"`

	// status is written by the upgradegate component.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status UpgradeGateStatus `json:"status,omitzero"`
}

// UpgradeGateList is a list of UpgradeGates.
// +kubebuilder:object:root=true
type UpgradeGateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []UpgradeGate `json:"items"`
}
