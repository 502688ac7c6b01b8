-- Argo CD health for an Ingress or a Service, from its lbc/status annotation. It needs `useOpenLibs`.
local annotations = obj.metadata.annotations or {}
local text = annotations["lbc/status"]
if text == nil then
  local balancer = obj.status and obj.status.loadBalancer
  if (obj.kind == "Ingress" or obj.spec.type == "LoadBalancer") and not (balancer and balancer.ingress) then
    return { status = "Progressing", message = "It has no address yet" }
  end
  return { status = "Healthy" }
end

local keys = {}
for key in pairs(annotations) do
  for _, prefix in ipairs({ "alb.ingress.kubernetes.io/", "service.beta.kubernetes.io/", "kubernetes.io/ingress.class", "lbc/" }) do
    if key ~= "lbc/status" and key:sub(1, #prefix) == prefix then
      table.insert(keys, key)
    end
  end
end
table.sort(keys)
local checksum = 0
for _, key in ipairs(keys) do
  local line = key .. "=" .. annotations[key] .. "\n"
  for index = 1, #line do
    checksum = (checksum * 256 + line:byte(index)) % 1000000000039
  end
end

local function field(name)
  return text:match('"' .. name .. '":%s*"?([%w]+)')
end
if tonumber(field("annotations") or -1) ~= checksum or tonumber(field("generation") or 0) ~= (obj.metadata.generation or 0) then
  return { status = "Progressing", message = "The controller has not judged this version yet" }
elseif field("applied") == "true" then
  return { status = "Healthy" }
end
local by_reason = { Switching = "Progressing", Paused = "Suspended" }
return { status = by_reason[field("reason")] or "Degraded", message = text }
