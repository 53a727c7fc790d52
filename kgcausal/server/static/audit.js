// The audit's dialog.
import { $, get, onSubmit, options } from "./shared.js";

let latest = 0;

async function run() {
  const query = { item_group: $("item-group").value, causes: $("causes").checked, format: "html" };
  if ($("user-group").value) query.user_group = $("user-group").value;
  const own = ++latest;
  $("audit-status").textContent = "Auditing…";
  try {
    const report = await get("audit", query);
    if (own !== latest) return;
    $("report").srcdoc = report;
    $("audit-status").textContent = "";
  } catch (error) {
    if (own === latest) $("audit-status").textContent = error.message;
  }
}

export function offerAudit(model) {
  options($("item-group"), model.item_groups);
  options($("user-group"), model.user_groups);
  $("user-group").add(new Option("(none)", ""));
  $("user-group").value = model.user_groups.includes("gender") ? "gender" : "";
  $("open-audit").onclick = () => {
    $("audit").showModal();
    if (!latest) run();
  };
}

onSubmit("audit-form", run);
$("close-audit").onclick = () => $("audit").close();
