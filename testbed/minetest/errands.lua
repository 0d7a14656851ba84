-- Sets the scene for an errand, and says from the game's own state whether it is done.
-- The tester writes `scene` in the world's folder, and reads `status` there.

local PILLAR = "wool:red"
local CLEARING = 14
local folder = minetest.get_worldpath()
local home, pillar, kit
local scene = { number = 0 }
local dug = false

local function fill(from, to, name)
	for x = from.x, to.x do
		for y = from.y, to.y do
			for z = from.z, to.z do
				minetest.set_node(vector.new(x, y, z), { name = name })
			end
		end
	end
end

local function make_clearing(player)
	home, kit = player:get_pos():round(), player:get_inventory():get_list("main")
	fill(home:offset(-CLEARING, 0, -CLEARING), home:offset(CLEARING, 12, CLEARING), "air")
	fill(home:offset(-CLEARING, -1, -CLEARING), home:offset(CLEARING, -1, CLEARING), "default:dirt_with_grass")
end

local function set_scene(player)
	if pillar then
		fill(pillar, pillar:offset(1, 2, 1), "air")
	else
		make_clearing(player)
	end
	local toward = minetest.yaw_to_dir(math.rad(scene.yaw - scene.bearing))
	pillar = (home + toward * scene.distance):offset(-0.5, 0, -0.5):round()
	fill(pillar, pillar:offset(1, 2, 1), PILLAR)
	minetest.close_formspec(player:get_player_name(), "")
	player:get_inventory():set_list("main", kit)
	player:get_inventory():set_list("craft", {})
	player:set_pos(home:offset(0, -0.5, 0))
	player:set_look_horizontal(math.rad(scene.yaw))
	player:set_look_vertical(math.rad(scene.pitch))
	dug = false
end

local function status(player)
	local offset = pillar:offset(0.5, 0, 0.5) - player:get_pos()
	local bearing = math.deg(player:get_look_horizontal() - minetest.dir_to_yaw(offset))
	return minetest.write_json({
		number = scene.number,
		bearing = (bearing + 180) % 360 - 180,
		distance = math.hypot(offset.x, offset.z),
		pitch = math.deg(player:get_look_vertical()),
		dug = dug,
		crafting = not player:get_inventory():is_empty("craft"),
	})
end

minetest.register_on_dignode(function(_, node)
	dug = dug or node.name == PILLAR
end)

minetest.register_globalstep(function()
	local player, file = minetest.get_connected_players()[1], io.open(folder .. "/scene")
	if not file then
		return
	end
	local asked = minetest.parse_json(file:read("*a"))
	file:close()
	if player and asked.number ~= scene.number then
		scene = asked
		set_scene(player)
	end
	if player then
		minetest.safe_file_write(folder .. "/status", status(player))
	end
end)
