// The Tree panel of the live view.
import { getElement, memoizeByIdentity, setText } from "../dom.js";
import { formatCount } from "../format.js";
import { getActivePath, isSceneLoading } from "../selectors.js";
import { listPathsFromRoot, TreeView } from "../widgets/tree_view.js";

const treeView = new TreeView(getElement("tree"));

export function renderTreePanel(state, model) {
  const path = getActivePath(state, model);
  renderScene(state.scene, isSceneLoading(state));
  treeView.setActivePath(path);
  setText(getElement("tree-path"), path ? `Path ${listPathsFromRoot(path).join(" › ")}` : "");
}

const renderScene = memoizeByIdentity((scene, isLoading) => {
  treeView.setNodes(scene?.tree_nodes ?? []);
  const placeholder = isLoading ? "" : "appears when you train";
  const summary = scene?.summary;
  getElement("tree-size").textContent = summary
    ? `depth ${summary.depth}, ${formatCount(summary.leaf_count, "leaf", "leaves")}`
    : placeholder;
});
